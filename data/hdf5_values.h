// Rows, types and attributes in HDF5, for users' files, converted ones and checkpoints. The
// caller holds h5::lock().
#pragma once

#include <ddx/data/array.h>
#include <ddx/data/hdf5.h>

namespace ddx::data::h5 {

hid_t native_type(Element element);
Handle make_space(const Shape& shape, const std::string& doing);

// Selects some whole rows of a dataset.
struct Rows {
  Rows(hid_t dataset, const Shape& shape, int64_t first, int64_t count, const std::string& doing);
  Handle in_file, in_memory;
};

// Nothing if the attribute is absent, or of another kind. A string's length may be variable, as
// h5py stores a str, or fixed, as it stores bytes.
std::optional<int64_t> read_integer(hid_t object, const char* name);
std::optional<std::string> read_string(hid_t object, const char* name);

}  // namespace ddx::data::h5
