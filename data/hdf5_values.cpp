#include <ddx/data/hdf5_values.h>

namespace ddx::data::h5 {
namespace {

Shape with_rows(Shape shape, int64_t rows) {
  shape[0] = rows;
  return shape;
}

std::optional<Handle> open_scalar(hid_t object, const char* name, H5T_class_t kind) {
  if (H5Aexists(object, name) <= 0) return {};
  const std::string doing = std::string("cannot read the attribute ") + name;
  Handle attribute(H5Aopen(object, name, H5P_DEFAULT), doing);
  const Handle type(H5Aget_type(attribute), doing), space(H5Aget_space(attribute), doing);
  if (H5Tget_class(type) != kind || H5Sget_simple_extent_npoints(space) != 1) return {};
  return attribute;
}

}  // namespace

hid_t native_type(Element element) {
  const hid_t in_order[] = {H5T_NATIVE_UINT8,  H5T_NATIVE_UINT8,  H5T_NATIVE_UINT16,
                            H5T_NATIVE_UINT32, H5T_NATIVE_UINT64, H5T_NATIVE_INT8,
                            H5T_NATIVE_INT16,  H5T_NATIVE_INT32,  H5T_NATIVE_INT64,
                            H5T_NATIVE_FLOAT,  H5T_NATIVE_DOUBLE};
  return in_order[static_cast<int>(element)];
}

Handle make_space(const Shape& shape, const std::string& doing) {
  const std::vector<hsize_t> sizes(shape.begin(), shape.end());
  return {H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr), doing};
}

Rows::Rows(hid_t dataset, const Shape& shape, int64_t first, int64_t count,
           const std::string& doing)
    : in_file(H5Dget_space(dataset), doing), in_memory(make_space(with_rows(shape, count), doing)) {
  std::vector<hsize_t> start(shape.size()), sizes(shape.begin(), shape.end());
  start[0] = first;
  sizes[0] = count;
  checked(
      H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start.data(), nullptr, sizes.data(), nullptr),
      doing);
}

std::optional<int64_t> read_integer(hid_t object, const char* name) {
  const std::optional<Handle> attribute = open_scalar(object, name, H5T_INTEGER);
  int64_t value = 0;
  if (!attribute || H5Aread(*attribute, H5T_NATIVE_INT64, &value) < 0) return {};
  return value;
}

std::optional<std::string> read_string(hid_t object, const char* name) {
  const std::optional<Handle> attribute = open_scalar(object, name, H5T_STRING);
  if (!attribute) return {};
  const Handle type(H5Aget_type(*attribute), "cannot read an attribute");
  if (H5Tis_variable_str(type) <= 0) {
    std::string padded(H5Tget_size(type), '\0');
    if (H5Aread(*attribute, type, padded.data()) < 0) return {};
    return padded.substr(0, padded.find('\0'));
  }
  char* text = nullptr;
  if (H5Aread(*attribute, type, static_cast<void*>(&text)) < 0) return {};
  const std::unique_ptr<char, herr_t (*)(void*)> owner(text, H5free_memory);
  return text != nullptr ? text : "";
}

}  // namespace ddx::data::h5
