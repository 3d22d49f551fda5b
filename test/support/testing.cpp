#include "support/testing.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <sstream>

namespace xtape::testing {
namespace {

using Number = std::complex<double>;

bool agree(double got, double expected, double tolerance) {
  if (!std::isfinite(expected)) return got == expected || (std::isnan(got) && std::isnan(expected));
  return std::abs(got - expected) <= tolerance * std::max(1.0, std::abs(expected));
}

std::string first_difference(const std::vector<Number>& got, const std::vector<Number>& expected,
                             double tolerance) {
  std::ostringstream text;
  text.precision(17);
  if (got.size() != expected.size()) {
    text << got.size() << " elements, expected " << expected.size();
    return text.str();
  }
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (!agree(got[i].real(), expected[i].real(), tolerance) ||
        !agree(got[i].imag(), expected[i].imag(), tolerance)) {
      text << "element " << i << " is " << got[i] << ", expected " << expected[i];
      break;
    }
  }
  return text.str();
}

void append_bytes(std::string& bytes, const Tensor& x, const std::vector<std::int64_t>& strides,
                  int axis, std::int64_t offset) {
  const auto width = static_cast<std::int64_t>(dtype_size(x.dtype()));
  if (axis == x.rank()) {
    bytes.append(static_cast<const char*>(x.raw_data()) + offset * width, width);
    return;
  }
  for (std::int64_t i = 0; i < x.shape()[axis]; ++i) {
    append_bytes(bytes, x, strides, axis + 1, offset + i * strides[axis]);
  }
}

std::string bytes_of(const Tensor& x) {
  if (x.is_contiguous()) {
    return {static_cast<const char*>(x.raw_data()), x.size() * dtype_size(x.dtype())};
  }
  std::string bytes;
  append_bytes(bytes, x, x.strides(), 0, 0);
  return bytes;
}

}  // namespace

std::string difference(const Tensor& x, const std::vector<double>& expected, double tolerance) {
  if (!x.defined()) return "undefined";
  return first_difference(x.to_vector<Number>(), {expected.begin(), expected.end()}, tolerance);
}

std::string tensor_difference(const Tensor& x, const Tensor& expected, double tolerance) {
  if (!x.defined()) return "undefined";
  if (x.dtype() != expected.dtype() || x.shape() != expected.shape()) {
    std::ostringstream text;
    text << x.dtype() << x.shape() << ", expected " << expected.dtype() << expected.shape();
    return text.str();
  }
  if (x.dtype() == int64 && tolerance == 0 && !same_bits(x, expected)) return "integers differ";
  return first_difference(x.to_vector<Number>(), expected.to_vector<Number>(), tolerance);
}

bool same_bits(const Tensor& x, const Tensor& y) {
  return x.dtype() == y.dtype() && x.shape() == y.shape() && bytes_of(x) == bytes_of(y);
}

TemporaryFolder::TemporaryFolder()
    : path_((std::filesystem::temp_directory_path() / "xtape-XXXXXX").string()) {
  if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make " + path_);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace xtape::testing
