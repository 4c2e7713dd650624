// A Tensor is a view of a buffer: element (i, j, ...) lives at
//
//   offset + i * strides[0] + j * strides[1] + ...
//
// like a texel behind a row pitch. Transposing, slicing and broadcasting only change those
// numbers. Copying a Tensor copies the view and shares the buffer; clone() copies the elements.
#pragma once

#include <ddx/core/types.h>

#include <algorithm>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

namespace ddx {

using Shape = std::vector<int64_t>;  // also for strides, and lists of dimensions

namespace detail {
struct Storage;
struct TensorAccess;
}  // namespace detail

class Tensor {
 public:
  // An undefined tensor, which stands for "none": no bias, no gradient yet.
  Tensor() = default;
  bool defined() const { return storage_ != nullptr; }

  // Wherever a dimension is named, -1 is the last.
  const Shape& shape() const { return shape_; }
  const Shape& strides() const { return strides_; }  // in elements
  int64_t dim() const { return std::ssize(shape_); }
  int64_t size(int64_t dim) const;
  int64_t stride(int64_t dim) const;
  int64_t numel() const;
  DType dtype() const { return dtype_; }
  Device device() const;
  bool is_contiguous() const;

  // Views, which share this tensor's buffer.
  Tensor permute(const Shape& dims) const;
  Tensor transpose(int64_t dim0, int64_t dim1) const;
  Tensor t() const { return transpose(-2, -1); }
  Tensor slice(int64_t dim, int64_t start, int64_t end, int64_t step = 1) const;
  Tensor select(int64_t dim, int64_t index) const;
  Tensor unsqueeze(int64_t dim) const;
  Tensor expand(Shape shape) const;  // -1 keeps a size
  // Any view that stays inside the buffer. `offset` counts from this view's first element.
  Tensor as_strided(Shape shape, Shape strides, int64_t offset = 0) const;

  // These copy only if they have to.
  Tensor reshape(Shape shape) const;  // one size may be -1
  Tensor contiguous() const;
  Tensor to(DType dtype) const;
  Tensor to(Device device) const;

  Tensor clone() const;

  // Writes, which every view of the buffer sees, end in an underscore, as in PyTorch. `source` is
  // broadcast and converted.
  void copy_(const Tensor& source);
  void fill_(double value);

  // The first element, in the device's memory. Asking to write counts as a write.
  template <class T = float>
  const T* data() const {
    return static_cast<const T*>(address(detail::kDType<T>));
  }
  template <class T = float>
  T* mutable_data() {
    return static_cast<T*>(mutable_address(detail::kDType<T>));
  }

  // The elements in row-major order, converted to T, from any device.
  template <class T = float>
  std::vector<T> to_vector() const {
    const Tensor host = to(detail::kDType<T>).contiguous().to(Device::cpu);
    return {host.data<T>(), host.data<T>() + numel()};
  }
  template <class T = float>
  T item() const {
    return only_element().to_vector<T>()[0];
  }

 private:
  friend struct detail::TensorAccess;
  void check_defined() const;
  void* address(DType expected) const;
  void* mutable_address(DType expected);
  const Tensor& only_element() const;

  std::shared_ptr<detail::Storage> storage_;
  Shape shape_;
  Shape strides_;
  int64_t offset_ = 0;
  DType dtype_ = DType::float32;
};

Tensor empty(Shape shape, DType dtype = DType::float32, Device device = Device::cpu);
Tensor full(Shape shape, double value, DType dtype = DType::float32, Device device = Device::cpu);
Tensor zeros(Shape shape, DType dtype = DType::float32, Device device = Device::cpu);
Tensor ones(Shape shape, DType dtype = DType::float32, Device device = Device::cpu);
Tensor arange(int64_t count, DType dtype = DType::int64, Device device = Device::cpu);

// tensor({1, 2, 3}) is float32 and tensor<int64_t>({1, 2, 3}) is int64.
template <class T = float>
Tensor tensor(const std::vector<T>& values) {
  Tensor result = empty({std::ssize(values)}, detail::kDType<T>);
  std::copy(values.begin(), values.end(), result.mutable_data<T>());
  return result;
}

std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace ddx
