// Where in each line its extremum is.
#include "kernels/fold.hpp"
#include "kernels/simd/batch.hpp"

namespace xtape::kernels::XTAPE_ISA {
namespace {

using std::int64_t;

template <class T>
XTAPE_INLINE bool matches(T x, T wanted) {
  return (x == wanted) | (x != x);  // NOLINT(misc-redundant-expression)
}

template <class T>
void find_in_rows(int64_t* positions, const Lines& lines) {
  constexpr int64_t group = 32;
  const T* row = static_cast<const T*>(lines.first);
  const int64_t count = lines.count, length = lines.length, stride = lines.stride;
  for (int64_t i = 0; i < count; ++i, row += stride) {
    const T wanted = static_cast<const T*>(lines.centers)[i];
    int64_t begin = 0;
    for (; begin + group < length; begin += group) {
      int found = 0;
#pragma GCC unroll 1
      for (int64_t k = 0; k < group; ++k) found |= matches(row[begin + k], wanted);
      if (found != 0) break;
    }
    // No branch here depends on the values.
    const int rest = static_cast<int>(smaller(group, length - begin));
    int first = rest;
    for (int k = 0; k < rest; ++k) {
      first = smaller(first, k | ((int{matches(row[begin + k], wanted)} - 1) & 0xFF));
    }
    positions[i] = begin + first;
  }
}

template <class T>
void find_in_columns(int64_t* __restrict positions, const Lines& lines) {
  const T* wanted = static_cast<const T*>(lines.centers);
  const int64_t count = lines.count;
  for (int64_t k = lines.length - 1; k >= 0; --k) {
    const T* row = static_cast<const T*>(lines.first) + k * lines.stride;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t mask = -static_cast<int64_t>(matches(row[i], wanted[i]));
      positions[i] = (k & mask) | (positions[i] & ~mask);
    }
  }
}

template <class T>
constexpr FindKernels find = {find_in_rows<T>, find_in_columns<T>};

}  // namespace

const FindTable& find_table() {
  static constexpr FindTable table = {
      {find<float>, find<double>}, find<std::int32_t>, find<int64_t>};
  return table;
}

}  // namespace xtape::kernels::XTAPE_ISA
