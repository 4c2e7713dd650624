#include <ddx/core/check.h>
#include <ddx/core/layout.h>
#include <ddx/core/numbers.h>
#include <ddx/data/array.h>
#include <ddx/data/cells.h>
#include <ddx/data/unicode.h>

#include <cmath>
#include <cstring>
#include <map>

namespace ddx::data {
namespace {

template <class T>
void widen_as(const void* from, int64_t count, double* to) {
  for (int64_t i = 0; i < count; ++i) {
    T value;
    std::memcpy(&value, static_cast<const char*>(from) + i * sizeof(T), sizeof(T));
    to[i] = static_cast<double>(value);
  }
}

struct Traits {
  const char* name;
  int64_t size;
  void (*widen)(const void*, int64_t, double*);
};

// In the order of Element.
constexpr Traits kTraits[] = {{"bool", 1, widen_as<uint8_t>},    {"uint8", 1, widen_as<uint8_t>},
                              {"uint16", 2, widen_as<uint16_t>}, {"uint32", 4, widen_as<uint32_t>},
                              {"uint64", 8, widen_as<uint64_t>}, {"int8", 1, widen_as<int8_t>},
                              {"int16", 2, widen_as<int16_t>},   {"int32", 4, widen_as<int32_t>},
                              {"int64", 8, widen_as<int64_t>},   {"float32", 4, widen_as<float>},
                              {"float64", 8, widen_as<double>}};

// A megabyte or so. Rows that are packed together are read together, in up to eight goes.
int64_t block_rows(const Array& array) {
  const int64_t bytes = std::max<int64_t>(1, array.row_bytes());
  const int64_t together = std::clamp<int64_t>(array.rows_together, 1, array.rows());
  const int64_t goes = std::min<int64_t>(8, ceil_div(together * bytes, 8 << 20));
  return goes > 1 ? ceil_div(together, goes) : round_up(ceil_div(1 << 20, bytes), together);
}

}  // namespace

const char* name(Element element) { return kTraits[static_cast<int>(element)].name; }
int64_t size_of(Element element) { return kTraits[static_cast<int>(element)].size; }

Element integer_element(int64_t size, bool is_signed) {
  const auto smallest = static_cast<int>(is_signed ? Element::int8 : Element::uint8);
  return static_cast<Element>(smallest + std::countr_zero<uint64_t>(size));
}

void widen(Element element, const void* from, int64_t count, double* to) {
  kTraits[static_cast<int>(element)].widen(from, count, to);
}

// A sign, 5 bits of exponent and 10 of fraction.
float from_float16(uint16_t bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float size = exponent == 31  ? (fraction == 0 ? INFINITY : NAN)
                     : exponent == 0 ? std::ldexp(static_cast<float>(fraction), -24)
                                     : std::ldexp(1024.0f + fraction, exponent - 25);
  return bits >> 15 ? -size : size;
}

int64_t Array::width() const { return detail::product({shape.begin() + 1, shape.end()}); }

std::vector<double> Array::numbers(int64_t first, int64_t count) const {
  std::vector<char> bytes(count * row_bytes());
  read(first, count, bytes.data());
  std::vector<double> values(count * width());
  widen(element, bytes.data(), std::ssize(values), values.data());
  return values;
}

Array stored_array(std::string name, Shape shape, Element element,
                   std::shared_ptr<const Store> bytes, std::endian order) {
  Array array{std::move(name), std::move(shape), element, {}, bytes->on_disk()};
  const int64_t pitch = array.row_bytes(), size = size_of(element);
  const bool swap = order != std::endian::native && size > 1;
  array.read = [=, bytes = std::move(bytes)](int64_t first, int64_t count, void* to) {
    bytes->read(first * pitch, count * pitch, to);
    char* const start = static_cast<char*>(to);
    for (int64_t i = 0; swap && i < count * pitch; i += size) {
      std::reverse(start + i, start + i + size);
    }
  };
  return array;
}

Array memory_array(std::string name, Shape shape, std::vector<double> values) {
  Array array{std::move(name), std::move(shape)};
  const auto shared = std::make_shared<const std::vector<double>>(std::move(values));
  array.read = [shared, width = array.width()](int64_t first, int64_t count, void* to) {
    std::copy_n(shared->data() + first * width, count * width, static_cast<double*>(to));
  };
  return array;
}

Array word_array(std::string name, int64_t rows, const ReadWords& read) {
  constexpr int64_t kBlock = 1024;
  std::map<std::string, int32_t, decltype(&sorts_before)> codes(sorts_before);
  std::map<std::string, int32_t> as_stored;
  const auto tidy = [](const std::string& word) { return std::string(trim(valid_text(word))); };
  for (int64_t first = 0; first < rows; first += kBlock) {
    for (const std::string& word : read(first, std::min(kBlock, rows - first))) {
      if (as_stored.emplace(word, 0).second) codes.emplace(tidy(word), 0);
    }
    check(std::ssize(as_stored) <= kMostClasses, "{} has over {} different texts", name,
          kMostClasses);
  }
  std::vector<std::string> words;
  for (auto& [word, code] : codes) {
    code = static_cast<int32_t>(words.size());
    words.push_back(word);
  }
  for (auto& [word, code] : as_stored) code = codes.at(tidy(word));

  const auto store = std::make_shared<Store>();
  for (int64_t first = 0; first < rows; first += kBlock) {
    std::vector<int32_t> block;
    for (const std::string& word : read(first, std::min(kBlock, rows - first))) {
      block.push_back(as_stored[word]);
    }
    store->append(block.data(), 4 * std::ssize(block));
  }
  Array array = stored_array(std::move(name), {rows}, Element::int32, store);
  array.words = std::move(words);
  return array;
}

Array take_columns(const Array& matrix, const std::vector<int64_t>& columns) {
  Array array = matrix;
  array.shape = {matrix.rows(), std::ssize(columns)};
  const int64_t size = size_of(matrix.element), pitch = matrix.row_bytes();
  array.read = [=](int64_t first, int64_t count, void* to) {
    std::vector<char> whole(count * pitch);
    matrix.read(first, count, whole.data());
    char* next = static_cast<char*>(to);
    for (int64_t row = 0; row < count; ++row) {
      for (const int64_t i : columns)
        next = std::copy_n(&whole[row * pitch + i * size], size, next);
    }
  };
  return array;
}

Array for_random_access(const Array& array) {
  const int64_t bytes = array.rows() * array.row_bytes();
  if (array.rows_together == 0 && !(array.on_disk && bytes <= Store::kSmall)) return array;
  const auto store = std::make_shared<Store>();
  store->reserve(bytes);
  for_each_block(array, [&](int64_t, int64_t count, const char* block) {
    store->append(block, count * array.row_bytes());
  });
  Array copy = stored_array(array.name, array.shape, array.element, store);
  copy.words = array.words;
  return copy;
}

void for_each_block(const Array& array, const VisitBlock& visit, int64_t budget) {
  if (array.rows() == 0) return;
  const int64_t rows = std::min(block_rows(array), array.rows());
  const int64_t every = 1 + (array.rows() * array.width() - 1) / budget;
  std::vector<char> block(rows * array.row_bytes());
  for (int64_t first = 0; first < array.rows(); first += rows * every) {
    const int64_t count = std::min(rows, array.rows() - first);
    array.read(first, count, block.data());
    visit(first, count, block.data());
  }
}

void for_each_row(const Array& array, const VisitRow& visit, int64_t budget) {
  const int64_t pitch = array.row_bytes();
  std::vector<double> values(array.width());
  const VisitBlock each = [&](int64_t first, int64_t count, const char* block) {
    for (int64_t i = 0; i < count; ++i) {
      widen(array.element, block + i * pitch, std::ssize(values), values.data());
      visit(first + i, values);
    }
  };
  for_each_block(array, each, budget);
}

}  // namespace ddx::data
