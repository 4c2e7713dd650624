#include <ddx/core/check.h>
#include <ddx/lab/checker.h>
#include <ddx/lab/guard.h>
#include <ddx/lab/guest.h>
#include <ddx/lab/kernel_file.h>
#include <ddx/lab/plugin_entry.h>
#include <ddx/lab/work.h>

#include <cxxabi.h>
#include <dlfcn.h>

#include <set>

namespace ddx::lab {
namespace {

namespace fs = std::filesystem;
using detail::PluginStage;

class GuestKernel;
const GuestKernel* called_last = nullptr;

class GuestKernel {
 public:
  GuestKernel(const PluginStage& stage, const Guest& guest, std::string file)
      : stage_(stage), guest_(guest), file_(std::move(file)) {}

  void run(const void* args) {
    const Work work = work_of(guest_.op, args);
    shape_ = work.shape;
    called_last = this;
    ++*guest_.calls;
    const Watch watch(time_limit(work));
    try {
      stage_.run(args);
      if (guest_.stage.device == Device::cuda) wait_for_gpu();
    } catch (const OutOfMemory&) {
      throw;
    } catch (const std::exception& error) {
      fail("{}{}", guarding() ? "it threw: " : call() + ": ", error.what());
    } catch (...) {
      fail("{} threw an exception", guarding() ? "it" : call());
    }
  }

  const char* obstacle(const void* args) {
    called_last = this;
    const Watch watch(grace_seconds());
    return stage_.obstacle(args);
  }

  std::string call() const {
    if (shape_.empty()) return fmt::format("{}, in {}", file_, guest_.op);
    return fmt::format("{}, in {} at {} = {}", file_, guest_.op, find_cases(guest_.op).dims,
                       shape_text(shape_));
  }

 private:
  // A naive kernel does about 1e9 of these a second, and the simulator about 1e7.
  double time_limit(const Work& work) const {
    if (grace_seconds() == 0) return 0;
    const bool simulated = guest_.stage.device == Device::cuda && detail::gpu().simulated;
    const double amount = work.flops + work.bytes;
    return simulated ? 6 * grace_seconds() + amount / 2e4 : grace_seconds() + amount / 5e6;
  }

  // A launch returns at once, so a crash or a hang would be blamed on a later op. The first call
  // at each shape is waited for, and so is each call of a check. Steady training is not slowed.
  void wait_for_gpu() {
    if (seen_.insert(shape_).second || guarding()) {
      detail::cuda_function<void()>("ddx_synchronize")();
    }
    detail::check_cuda("a launch failed");
  }

  const PluginStage& stage_;
  Guest guest_;
  std::string file_;
  Shape shape_;
  std::set<Shape> seen_;
};

void check_access(const void* address, size_t bytes, bool writes) {
  const std::string where = outside_buffer(address, static_cast<int64_t>(bytes));
  if (!where.empty()) give_up(fmt::format("it {} {}", writes ? "writes" : "reads", where));
}

Guest add_guest(const PluginStage& stage, const fs::path& source) {
  const std::string file = source.filename();
  const std::vector<std::string> known = op_names();
  check(std::count(known.begin(), known.end(), stage.op) > 0,
        "{}: DDX_STAGE names '{}', which is no op. The ops are: {}", file, stage.op,
        fmt::format("{}", fmt::join(known, ", ")));
  ops::LadderBase& ladder = ops::find_ladder(stage.op);
  check(args_name(stage.args_type) == args_name(ladder.args_type),
        "{}: a stage of {} takes a const {}&, but this one takes {}", file, stage.op,
        args_name(ladder.args_type), args_name(stage.args_type));

  const Precision precision = stage.bfloat16 ? Precision::bfloat16 : Precision::float32;
  Guest guest{stage.op, {kGuestStage, device_of_file(source), "yours", false, precision}};
  const auto kernel = std::make_shared<GuestKernel>(stage, guest, file);
  ops::Rung rung{guest.stage, {}, {}};
  rung.traits.role = ops::Role::guest;
  rung.traits.precision = precision;
  rung.run = [kernel](const void* args) { kernel->run(args); };
  rung.obstacle = [kernel](const void* args) { return kernel->obstacle(args); };
  ladder.add(std::move(rung));
  return guest;
}

}  // namespace

std::vector<Guest> load_guests(const fs::path& library, const fs::path& source,
                               const LastWords& last_words) {
  const std::string file = source.filename();
  watch_library(library, last_words);
  void* handle = nullptr;
  {
    const Watch watch(4 * grace_seconds());  // loading runs the constructors of its globals
    handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  }
  if (handle == nullptr) {
    const std::string why = dlerror();
    fail("{} does not load: {}. Is something declared, but never defined?", file,
         why.starts_with(library.string()) ? why.substr(library.string().size() + 2) : why);
  }
  if (void* hook = dlsym(handle, "ddx_on_access")) {
    *static_cast<decltype(&check_access)*>(hook) = check_access;
  }

  const auto entry =
      reinterpret_cast<const PluginStage* (*)()>(dlsym(handle, detail::kPluginEntry));
  check(entry != nullptr && entry() != nullptr,
        "{} declares no stage. It needs #include <ddx/plugin.h> and a line such as "
        "DDX_STAGE(matmul, mine); `ddx bench OP --new FILE` writes a file that has both",
        file);
  std::vector<Guest> guests;
  for (const PluginStage* stage = entry(); stage != nullptr; stage = stage->previous) {
    guests.insert(guests.begin(), add_guest(*stage, source));
  }
  return guests;
}

std::string last_guest_call() { return called_last != nullptr ? called_last->call() : "loading"; }

std::string args_name(const std::type_info& type) {
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), std::free);
  const std::string name = plain ? plain.get() : type.name(), prefix = "ddx::ops::";
  return name.starts_with(prefix) ? name.substr(prefix.size()) : name;
}

double grace_seconds() {
  static const double seconds = [] {
    const char* text = std::getenv("DDX_KERNEL_SECONDS");
    if (text == nullptr || *text == 0) return 5.0;
    char* end = nullptr;
    const double given = std::strtod(text, &end);
    check(*end == 0 && given >= 0 && given <= 1e6,
          "DDX_KERNEL_SECONDS must be from 0 to 1000000, not '{}'", text);
    return given;
  }();
  return seconds;
}

}  // namespace ddx::lab
