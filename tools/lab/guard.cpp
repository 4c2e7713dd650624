#include <ddx/core/backend.h>
#include <ddx/core/check.h>
#include <ddx/lab/guard.h>

#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

// Null unless AddressSanitizer is in the process, which then gives an overrun's line.
extern "C" [[gnu::weak]] void __asan_poison_memory_region(const volatile void*, size_t);
extern "C" [[gnu::weak]] void __asan_unpoison_memory_region(const volatile void*, size_t);

namespace ddx::lab {
namespace {

constexpr int64_t kZone = 4096;
using Zone = std::array<uint32_t, kZone / 4>;

constexpr Zone kIntactZone = [] {
  Zone zone{};
  zone.fill(kGuardZone);
  return zone;
}();

void mark_unwritten(const detail::Backend& memory, void* data, int64_t bytes) {
  memory.upload(data, std::vector(bytes / 4 + 1, kUnwritten).data(), bytes);
}

struct GuardedAllocator : detail::Allocator {
  void* allocate(int64_t bytes, Device device) override {
    const detail::Backend& memory = detail::backend(device);
    if (memory.checks_itself) {
      void* data = memory.allocate(bytes);
      if (data != nullptr && poison_simulated) mark_unwritten(memory, data, bytes);
      return data;
    }
    auto* start = static_cast<char*>(memory.allocate(kZone + bytes + kZone));
    if (start == nullptr) return nullptr;
    char* data = start + kZone;
    mark_unwritten(memory, data, bytes);
    for (char* zone : {start, data + bytes}) {
      memory.upload(zone, kIntactZone.data(), kZone);
      if (device == Device::cpu && __asan_poison_memory_region != nullptr) {
        __asan_poison_memory_region(zone, kZone);
      }
    }
    const std::lock_guard lock(mutex);
    if (device == Device::cpu) sizes[data] = bytes;
    return data;
  }

  void release(void* data, int64_t bytes, Device device) override {
    const detail::Backend& memory = detail::backend(device);
    if (memory.checks_itself) return memory.release(data);
    char* start = static_cast<char*>(data) - kZone;
    for (const char* zone : {start, start + kZone + bytes}) {
      if (device == Device::cpu && __asan_unpoison_memory_region != nullptr) {
        __asan_unpoison_memory_region(zone, kZone);
      }
      Zone found{};
      try {
        memory.download(found.data(), zone, kZone);
      } catch (const Error&) {
        return;  // the GPU has crashed, which its next call reports
      }
      if (found != kIntactZone) ++overruns;
    }
    const std::lock_guard lock(mutex);
    sizes.erase(start + kZone);
    memory.release(start);
  }

  std::atomic<int> scopes = 0;
  bool poison_simulated = false;
  std::atomic<int64_t> overruns = 0;
  std::mutex mutex;
  std::map<const char*, int64_t> sizes;  // of the buffers that live on the CPU
};

// Never destroyed, since a buffer may outlive the GuardedMemory that it was made under.
GuardedAllocator& guarded_allocator() {
  static auto* const instance = new GuardedAllocator;
  return *instance;
}

}  // namespace

GuardedMemory::GuardedMemory(bool poison_simulated)
    : overruns_before_(guarded_allocator().overruns),
      poisoning_before_(std::exchange(guarded_allocator().poison_simulated, poison_simulated)),
      allocator_before_(detail::exchange_allocator(&guarded_allocator())) {
  ++guarded_allocator().scopes;
}

GuardedMemory::~GuardedMemory() {
  --guarded_allocator().scopes;
  detail::exchange_allocator(allocator_before_);
  guarded_allocator().poison_simulated = poisoning_before_;
}

int64_t GuardedMemory::overruns() const { return guarded_allocator().overruns - overruns_before_; }

bool guarding() { return guarded_allocator().scopes > 0; }

std::string outside_buffer(const void* address, int64_t bytes) {
  const std::lock_guard lock(guarded_allocator().mutex);
  for (const auto& [start, size] : guarded_allocator().sizes) {
    const int64_t first = reinterpret_cast<intptr_t>(address) - reinterpret_cast<intptr_t>(start);
    const bool before = first < 0 && first + bytes > -kZone;
    if (before || (first + bytes > size && first < size + kZone)) {
      return fmt::format("float [{}] of a buffer that holds {}",
                         (before ? first : std::max(first, size)) / 4, size / 4);
    }
  }
  return "";
}

}  // namespace ddx::lab
