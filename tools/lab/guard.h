// Memory that makes a kernel's mistakes show, for `ddx verify`, the course and the tests.
#pragma once

#include <ddx/core/storage.h>

#include <string>

namespace ddx::lab {

// While one of these lives, every new buffer has its exact size, starts full of NaN, and lies
// between two guard zones of NaN. An output left unwritten or a read past the end then spoils the
// result, and a write past the end is counted when the buffer is freed. The simulator checks for
// itself, so its buffers are left fresh unless `poison_simulated`.
class GuardedMemory {
 public:
  explicit GuardedMemory(bool poison_simulated = false);
  GuardedMemory(const GuardedMemory&) = delete;
  GuardedMemory& operator=(const GuardedMemory&) = delete;
  ~GuardedMemory();

  int64_t overruns() const;

 private:
  int64_t overruns_before_;
  bool poisoning_before_;
  detail::Allocator* allocator_before_;
};

// Whether a GuardedMemory lives.
bool guarding();

// The two NaNs, which a CPU's arithmetic passes on with only the quiet bit changed. They are
// signalling, so that even `out[past_the_end] += x` changes a zone's bits.
constexpr std::uint32_t kUnwritten = 0x7FA0BEEF, kGuardZone = 0x7FA0DEAD, kQuietBit = 0x00400000;

// Such as "float [6] of a buffer that holds 6", if these bytes touch a guard zone on the CPU.
std::string outside_buffer(const void* address, int64_t bytes);

}  // namespace ddx::lab
