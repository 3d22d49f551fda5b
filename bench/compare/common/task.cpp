#include "common/task.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <istream>
#include <limits>
#include <ostream>

namespace bench {
namespace {

// SplitMix64's output function, as a real in [0, 1).
double noise(std::uint64_t seed, std::int64_t position) {
  std::uint64_t bits = ((seed << 40U) + static_cast<std::uint64_t>(position)) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
  return static_cast<double>(static_cast<std::int64_t>(bits >> 11U)) * 0x1p-53;
}

// The identity plus symmetric noise whose eigenvalues stay within about 0.6 of zero.
double positive_definite_element(std::int64_t order, std::uint64_t seed, std::int64_t position) {
  const std::int64_t column = position % order;
  const std::int64_t row = position / order % order;
  const std::int64_t mirrored = position + (column - row) * (order - 1);
  const double entry = (noise(seed, std::min(position, mirrored)) - 0.5) / std::sqrt(order);
  return row == column ? entry + 1 : entry;
}

template <class T>
std::vector<char> make_elements(const Input& input, std::uint64_t seed) {
  const std::int64_t size = input.size() * (input.fill == Fill::complex ? 2 : 1);
  const double width = input.high - input.low;
  const auto element = [&](std::int64_t i) -> double {
    switch (input.fill) {
      case Fill::ascending:
        return input.low + width * static_cast<double>(i) / static_cast<double>(size);
      case Fill::positive_definite:
        return positive_definite_element(input.shape.back(), seed, i);
      case Fill::distinct_indices:
        return static_cast<double>(size - 1 - i);
      case Fill::mask:
        return std::round(noise(seed, i));
      default:
        return input.low + width * noise(seed, i);
    }
  };
  std::vector<char> bytes(size * sizeof(T));
  for (std::int64_t i = 0; i < size; ++i) {
    const auto value = static_cast<T>(element(i));
    std::memcpy(&bytes[i * sizeof(T)], &value, sizeof(T));
  }
  return bytes;
}

HostArray make_array(const Input& input, bool float64, std::uint64_t seed) {
  if (input.fill == Fill::mask) {
    return {Element::boolean, input.shape, make_elements<bool>(input, seed)};
  }
  if (input.fill == Fill::indices || input.fill == Fill::distinct_indices) {
    return {Element::int64, input.shape, make_elements<std::int64_t>(input, seed)};
  }
  const bool is_complex = input.fill == Fill::complex;
  if (float64) {
    return {is_complex ? Element::complex128 : Element::float64, input.shape,
            make_elements<double>(input, seed)};
  }
  return {is_complex ? Element::complex64 : Element::float32, input.shape,
          make_elements<float>(input, seed)};
}

template <class T>
T read(std::istream& stream) {
  T value{};
  stream >> value;
  return value;
}

}  // namespace

std::int64_t Input::size() const {
  std::int64_t product = 1;
  for (const std::int64_t dim : shape) product *= dim;
  return product;
}

std::ostream& operator<<(std::ostream& stream, const Task& task) {
  stream.precision(std::numeric_limits<double>::max_digits10);
  stream << task.work << ' ' << task.float64 << ' ' << task.threads << ' ' << task.backward << ' '
         << task.tuned_peer << ' ' << task.calls_before_check << ' ' << task.compiled << ' '
         << task.inputs.size();
  for (const Input& input : task.inputs) {
    stream << ' ' << input.low << ' ' << input.high << ' ' << static_cast<int>(input.fill) << ' '
           << input.shape.size();
    for (const std::int64_t dim : input.shape) stream << ' ' << dim;
  }
  return stream;
}

std::istream& operator>>(std::istream& stream, Task& task) {
  stream >> task.work >> task.float64 >> task.threads >> task.backward >> task.tuned_peer >>
      task.calls_before_check >> task.compiled;
  task.inputs.resize(read<std::size_t>(stream));
  for (Input& input : task.inputs) {
    stream >> input.low >> input.high;
    input.fill = static_cast<Fill>(read<int>(stream));
    input.shape.resize(read<std::size_t>(stream));
    for (std::int64_t& dim : input.shape) stream >> dim;
  }
  return stream;
}

std::vector<HostArray> make_inputs(const Task& task) {
  std::vector<HostArray> arrays;
  arrays.reserve(task.inputs.size());
  for (const Input& input : task.inputs) {
    arrays.push_back(make_array(input, task.float64, arrays.size() + 1));
  }
  return arrays;
}

}  // namespace bench
