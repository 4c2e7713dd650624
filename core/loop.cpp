#include <ddx/core/layout.h>
#include <ddx/core/loop.h>

namespace ddx {

Loop make_loop(std::initializer_list<const Tensor*> operands) {
  const Tensor* const* operand = operands.begin();
  const Shape order = detail::memory_order(*operand[0]);
  Loop loop{};
  loop.count = operand[0]->numel();
  for (auto d = order.rbegin(); d != order.rend(); ++d) {
    const int64_t size = operand[0]->shape()[*d];
    if (size == 1) continue;
    // It merges with the last one if, in each operand, it begins where that one ends.
    const int last = loop.dims - 1;
    bool merges = last >= 0;
    for (size_t i = 0; merges && i < operands.size(); ++i) {
      merges = operand[i]->strides()[*d] == loop.stride[i][last] * loop.size[last];
    }
    if (merges) {
      loop.size[last] *= size;
      continue;
    }
    for (size_t i = 0; i < operands.size(); ++i) {
      loop.stride[i][loop.dims] = operand[i]->strides()[*d];
    }
    loop.size[loop.dims++] = size;
  }
  if (loop.dims == 0) loop.size[loop.dims++] = 1;
  return loop;
}

}  // namespace ddx
