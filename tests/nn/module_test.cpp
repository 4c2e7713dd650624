#include <support/helpers.h>

namespace {

struct Tied : nn::Module {
  nn::Linear& first = register_module("first", nn::Linear(1, 1, false));
  Variable second = register_parameter("second", first.weight);
  Variable forward(const Variable& x) override { return linear(first(x), second); }
};

struct Net : nn::Module {
  nn::Conv2d& conv = register_module("conv", nn::Conv2d(1, 2, 3));
  nn::Dropout& drop = register_module("drop", nn::Dropout());
  nn::LayerNorm& norm = register_module("norm", nn::LayerNorm(8));
  Variable forward(const Variable& x) override { return norm(drop(flatten(conv(x), 1))); }
};

}  // namespace

TEST_CASE("a tied weight is updated once, by its whole gradient") {
  Tied net;
  net.load_state_dict({{"second", ones({1, 1})}});
  REQUIRE(net.parameters().size() == 1);
  optim::SGD sgd({net.first.weight, net.second}, {.lr = 0.1f});
  net(ones({1, 1})).backward();
  CHECK(net.second.grad().item() == 2);
  sgd.step();
  CHECK(net.first.weight.item() == Approx(0.8));
}

TEST_CASE("a state_dict carries a module's behaviour to another") {
  Net a, b;
  a.eval();
  b.eval();
  const Tensor x = randn({3, 1, 4, 4});
  CHECK(a(x).value().to_vector() != b(x).value().to_vector());
  b.load_state_dict(a.state_dict());
  CHECK(a(x).value().to_vector() == b(x).value().to_vector());
  b.train();
  CHECK(a(x).value().to_vector() != b(x).value().to_vector());
}

TEST_CASE("a state_dict that does not fit is refused whole") {
  Net net;
  const Floats before = net.conv.weight.value().to_vector();
  nn::StateDict state = Net().state_dict();
  state["norm.weight"] = ones({9});
  CHECK_THROWS_WITH(net.load_state_dict(state), Says("'norm.weight' is [9]"));
  state.erase("norm.weight");
  CHECK_THROWS_WITH(net.load_state_dict(state), Says("'norm.weight' is missing"));
  CHECK(net.conv.weight.value().to_vector() == before);
}

TEST_CASE("a state_dict refuses two parameters of one name") {
  struct Clash : Net {
    Variable other = register_parameter("conv.bias", ones({2}));
  };
  CHECK_THROWS_WITH(Clash().state_dict(), Says("two parameters are called 'conv.bias'"));
}

TEST_CASE("moving a module takes its gradients along") {
  nn::Linear line(1, 1);
  sum(line(tensor({3}))).backward();
  line.to(Device::cpu);
  CHECK(line.weight.grad().item() == 3);
}

TEST_CASE("a linear layer starts uniform within 1 / √inputs") {
  const Tensor w = nn::Linear(400, 300).weight.value();
  CHECK(w.shape() == Shape{300, 400});
  CHECK(ops::amax(ops::abs(w)).item() == Approx(0.05).epsilon(0.001));
  CHECK(ops::mean(ops::abs(w)).item() == Approx(0.025).epsilon(0.01));
}
