// Rows of numbers as a file has them. Every format is read into these, and they stay on the disk
// if they are large.
#pragma once

#include <ddx/data/store.h>

#include <bit>
#include <functional>
#include <span>

namespace ddx::data {

enum class Element {
  boolean,
  uint8,
  uint16,
  uint32,
  uint64,
  int8,
  int16,
  int32,
  int64,
  float32,
  float64
};

const char* name(Element element);
int64_t size_of(Element element);
Element integer_element(int64_t size, bool is_signed);  // of 1, 2, 4 or 8 bytes
void widen(Element element, const void* from, int64_t count, double* to);
float from_float16(uint16_t bits);

struct Array {
  std::string name = {};
  Shape shape = {0};
  Element element = Element::float64;
  // Copies whole rows, in row-major order and this machine's byte order.
  std::function<void(int64_t first, int64_t count, void* to)> read = {};
  bool on_disk = false;
  // If not 0, reading one row costs as much as reading this many, as when they are compressed.
  int64_t rows_together = 0;
  // If there are any, each element is the index of one of these.
  std::vector<std::string> words = {};

  int64_t rows() const { return shape[0]; }
  int64_t width() const;  // elements in a row
  int64_t row_bytes() const { return width() * size_of(element); }
  std::vector<double> numbers(int64_t first, int64_t count) const;
};

Array stored_array(std::string name, Shape shape, Element element,
                   std::shared_ptr<const Store> bytes, std::endian order = std::endian::native);
Array memory_array(std::string name, Shape shape, std::vector<double> values);

// `read` gives the texts of some rows.
using ReadWords = std::function<std::vector<std::string>(int64_t first, int64_t count)>;
Array word_array(std::string name, int64_t rows, const ReadWords& read);

// Only some of the columns of a matrix.
Array take_columns(const Array& matrix, const std::vector<int64_t>& columns);

// The same rows, cheap to read in any order. That may take an unpacked copy on the disk.
Array for_random_access(const Array& array);

// Passes over an array a block at a time. A `budget` of elements spreads fewer blocks evenly.
using VisitBlock = std::function<void(int64_t first, int64_t count, const char* bytes)>;
void for_each_block(const Array& array, const VisitBlock& visit, int64_t budget = INT64_MAX);
using VisitRow = std::function<void(int64_t row, std::span<const double> values)>;
void for_each_row(const Array& array, const VisitRow& visit, int64_t budget = INT64_MAX);

}  // namespace ddx::data
