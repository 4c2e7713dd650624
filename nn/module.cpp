#include <ddx/core/check.h>
#include <ddx/nn/module.h>

namespace ddx::nn {

Variable Module::operator()(const Variable& x) {
  Variable output = forward(x);
  if (hook_) hook_(output);
  return output;
}

std::vector<std::pair<std::string, Module*>> Module::named_modules() {
  std::vector<std::pair<std::string, Module*>> all{{"", this}};
  for (const auto& [prefix, child] : children_) {
    for (const auto& [name, module] : child->named_modules()) {
      all.emplace_back(name.empty() ? prefix : fmt::format("{}.{}", prefix, name), module);
    }
  }
  return all;
}

void Module::check_unused(const std::string& name) const {
  const auto has_name = [&](const auto& entry) { return entry.first == name; };
  check(std::none_of(parameters_.begin(), parameters_.end(), has_name) &&
            std::none_of(children_.begin(), children_.end(), has_name),
        "this module already has something called '{}'", name);
}

Variable Module::register_parameter(const std::string& name, const Variable& value) {
  check_unused(name);
  parameters_.emplace_back(name, value.requires_grad() ? value : Variable(value.value(), true));
  return parameters_.back().second;
}

std::vector<std::pair<std::string, Variable>> Module::named_parameters() const {
  std::vector<std::pair<std::string, Variable>> all;
  const auto add = [&](const std::string& name, const Variable& parameter) {
    const auto same = [&](const auto& entry) { return entry.second.is_same(parameter); };
    if (std::none_of(all.begin(), all.end(), same)) all.emplace_back(name, parameter);
  };
  for (const auto& [name, parameter] : parameters_) add(name, parameter);
  for (const auto& [prefix, child] : children_) {
    for (const auto& [name, parameter] : child->named_parameters()) {
      add(fmt::format("{}.{}", prefix, name), parameter);
    }
  }
  return all;
}

std::vector<Variable> Module::parameters() const {
  std::vector<Variable> all;
  for (const auto& [name, parameter] : named_parameters()) all.push_back(parameter);
  return all;
}

StateDict Module::state_dict() const {
  StateDict state;
  for (const auto& [name, parameter] : named_parameters()) {
    check(!state.contains(name), "state_dict: two parameters are called '{}'. Rename one", name);
    state[name] = parameter.value();
  }
  return state;
}

void Module::load_state_dict(const StateDict& state) {
  StateDict own = state_dict();
  for (const auto& [name, value] : own) {
    check(state.contains(name), "load_state_dict: '{}' is missing", name);
  }
  for (const auto& [name, value] : state) {
    check(own.contains(name), "load_state_dict: the module has no parameter '{}'", name);
    check(value.defined() && value.shape() == own[name].shape(),
          "load_state_dict: '{}' is {}, but the module's is {}", name, value.shape(),
          own[name].shape());
  }
  for (auto& [name, value] : own) value.copy_(state.at(name));
}

void Module::to(Device device) {
  for (Variable& parameter : parameters()) {
    const Tensor grad = parameter.grad();
    parameter.set_value(parameter.value().to(device));
    if (grad.defined()) parameter.set_grad(grad.to(device));
  }
}

void Module::train(bool on) {
  training_ = on;
  for (const auto& [name, child] : children_) child->train(on);
}

}  // namespace ddx::nn
