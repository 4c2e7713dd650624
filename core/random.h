// Random tensors, made on the CPU. The generator is in hash.h.
#pragma once

#include <ddx/core/tensor.h>

namespace ddx {

// Restarts the calling thread's random numbers. The seed is 0 until this is called.
void manual_seed(std::uint64_t seed);

Tensor rand(Shape shape, float low = 0, float high = 1);  // uniform in [low, high)
Tensor randn(Shape shape, float mean = 0, float std = 1);
Tensor randint(int64_t low, int64_t high, Shape shape);  // int64, from low to high - 1

}  // namespace ddx
