// The GPU, as the rest of ddx sees it. All CUDA code is in a module, libddx_cuda.so, which is
// opened on first use, so that the CPU path starts without CUDA's libraries.
#pragma once

#include <ddx/core/storage.h>

namespace ddx::detail {

struct Backend;

struct Gpu {
  char name[256];
  int architecture;  // 86 for sm_86
  int multiprocessors;
  int64_t memory_bytes, l2_bytes;
  int64_t shared_bytes;  // the most that a block can ask for
  int driver, runtime;   // CUDA versions: 12040 is 12.4
  bool simulated;
};

// Makes Device::cuda the simulator. Call it before anything uses that device.
void use_simulator();

// Why Device::cuda cannot be used and what to do about it, or null if it can.
const char* gpu_problem();

// Whether the machine has an NVIDIA card, usable or not. Opens nothing.
bool gpu_is_visible();

// These throw gpu_problem(), if there is one.
const Gpu& gpu();
const Backend& cuda_backend();
void* cuda_symbol(const char* name);

// A function of the module, by the name that it has there.
template <class Function>
Function* cuda_function(const char* name) {
  return reinterpret_cast<Function*>(cuda_symbol(name));
}

// Throws if a launch was refused or an earlier kernel has crashed. Does not wait for the GPU.
void check_cuda(const char* doing);

// For .cu files, which compile faster without the standard library.
[[noreturn]] void throw_error(const char* message);

// GPU memory for the length of a stage. Freeing it before the kernels have run is safe: all work
// is on one stream, so whoever gets it next comes after them.
class Scratch {
 public:
  explicit Scratch(int64_t bytes) : storage_(bytes, Device::cuda) {}

  template <class T = float>
  T* data() const {
    return static_cast<T*>(storage_.data);
  }

 private:
  Storage storage_;
};

// What the module's ddx_open() finds.
enum class GpuStatus { ready, old_driver, no_device, old_card, not_built_for_card, other };

}  // namespace ddx::detail
