// Stage 4's register tile, reading packed panels. Most of a training step is spent here.
#include <ddx/ops/matmul/cpu/gemm.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ddx/ops/matmul/cpu/tile.cpp"
#include <ddx/ops/simd.h>

#include <ddx/ops/matmul/cpu/panel.h>

HWY_BEFORE_NAMESPACE();
namespace ddx::ops::cpu::HWY_NAMESPACE {
namespace {

int64_t tile_cols() { return kCols; }

// One whole tile. The row count is a template parameter so that the sums can live in registers.
template <int Rows>
HWY_INLINE void multiply_tile(const Strip& s, const float* b, float* const* c, int64_t col,
                              const float* bias) {
  Vec left[Rows], right[Rows];
  const float* a[Rows];
  for (int r = 0; r < Rows; ++r) {
    a[r] = s.a[r];
    left[r] = bias ? load(bias) : splat(0);
    right[r] = bias ? load(bias + kLanes) : splat(0);
    __builtin_prefetch(c[r] + col, 1);  // C will have arrived by the end of the loop
  }
  const int64_t step = s.step;
  for (int64_t run = 0; run < s.runs; ++run) {
    int64_t at = run * s.run_stride;
#pragma GCC unroll 4
    for (const float* end = b + s.length * kCols; b != end; b += kCols, at += step) {
      const Vec b_left = load(b), b_right = load(b + kLanes);
      for (int r = 0; r < Rows; ++r) {
        const Vec value = splat(a[r][at]);
        left[r] = hn::MulAdd(value, b_left, left[r]);
        right[r] = hn::MulAdd(value, b_right, right[r]);
      }
    }
  }
  const bool accumulate = s.accumulate;
#pragma GCC unroll 6
  for (int r = 0; r < Rows; ++r) {
    float* out = c[r] + col;
    store(accumulate ? load(out) + left[r] : left[r], out);
    store(accumulate ? load(out + kLanes) + right[r] : right[r], out + kLanes);
  }
}

// A few lines at a time. A longer burst would take the slots that the tile's own loads need.
HWY_INLINE void prefetch_tile(const float* corner, int64_t stride) {
  for (int64_t r = 0; r < kTileRows; ++r) {
    for (int64_t j = 0; j < kCols; j += kLine) __builtin_prefetch(corner + r * stride + j, 0, 2);
  }
}

template <int Rows>
HWY_NOINLINE void multiply_whole_tiles(const Strip& s) {
  for (int64_t col = 0; col + kCols <= s.cols; col += kCols) {
    if (s.ahead != nullptr) prefetch_tile(s.ahead + col, s.ahead_stride);
    multiply_tile<Rows>(s, s.panels + col * s.runs * s.length, s.c, col,
                        s.bias ? s.bias + col : nullptr);
  }
}

void multiply_whole_tiles(const Strip& s) {
  switch (s.rows) {
    case 1: return multiply_whole_tiles<1>(s);
    case 2: return multiply_whole_tiles<2>(s);
    case 3: return multiply_whole_tiles<3>(s);
    case 4: return multiply_whole_tiles<4>(s);
    case 5: return multiply_whole_tiles<5>(s);
    default: return multiply_whole_tiles<6>(s);
  }
}

void multiply_strip(const Strip& s) {
  multiply_whole_tiles(s);
  const int64_t done = s.cols / kCols * kCols;
  if (done == s.cols) return;

  // The last tile hangs over the edge of C. Compute it whole, aside, and keep the part inside.
  float aside[kTileRows][kCols];
  Strip edge = s;
  edge.cols = kCols;
  edge.panels += done * s.runs * s.length;
  edge.bias = nullptr;
  edge.accumulate = false;
  edge.ahead = nullptr;
  for (int64_t r = 0; r < s.rows; ++r) edge.c[r] = aside[r];
  multiply_whole_tiles(edge);
  for (int64_t r = 0; r < s.rows; ++r) {
    for (int64_t j = done; j < s.cols; ++j) {
      s.c[r][j] = aside[r][j - done] + (s.bias ? s.bias[j] : 0) + (s.accumulate ? s.c[r][j] : 0);
    }
  }
}

}  // namespace
}  // namespace ddx::ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
DDX_DISPATCH(multiply_strip, Strip)

namespace ddx::ops::cpu {
HWY_EXPORT(tile_cols);
int64_t tile_cols() { return HWY_DYNAMIC_DISPATCH(tile_cols)(); }
}  // namespace ddx::ops::cpu
#endif
