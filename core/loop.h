// One walk over up to three tensors of the same shape, each with strides of its own.
#pragma once

#include <ddx/core/types.h>

#include <initializer_list>

namespace ddx {

class Tensor;

struct Loop {
  static constexpr int kOperands = 3;
  int64_t count;  // elements in all
  int dims;
  int64_t size[detail::kMaxDims];  // innermost first
  int64_t stride[kOperands][detail::kMaxDims];

  // Where the index-th element of the walk lies in one operand.
  constexpr int64_t offset(int operand, int64_t index) const {
    int64_t result = 0;
    for (int d = 0; d < dims - 1; ++d) {
      result += index % size[d] * stride[operand][d];
      index /= size[d];
    }
    return result + index * stride[operand][dims - 1];
  }
};

// Follows the first operand's order in memory, and merges dimensions that every operand can cross
// with one stride. Contiguous tensors of any shape become a single long run.
Loop make_loop(std::initializer_list<const Tensor*> operands);

// A stretch of the innermost dimension.
struct Run {
  int64_t length;
  int64_t offset[Loop::kOperands];
  int64_t step[Loop::kOperands];
};

// Covers elements begin .. end - 1 of the walk with runs, so index maths is paid once a run.
template <class Body>
void for_each_run(const Loop& loop, int64_t begin, int64_t end, Body body) {
  while (begin < end) {
    Run run{};
    run.length = loop.size[0] - begin % loop.size[0];
    if (run.length > end - begin) run.length = end - begin;
    for (int operand = 0; operand < Loop::kOperands; ++operand) {
      run.offset[operand] = loop.offset(operand, begin);
      run.step[operand] = loop.stride[operand][0];
    }
    body(run);
    begin += run.length;
  }
}

}  // namespace ddx
