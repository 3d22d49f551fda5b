// What the tests share. The checks here use no xtape op, so they cannot share an op's fault.
#pragma once

#include <complex>
#include <functional>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "xtape/tensor.hpp"

namespace xtape::testing {

/// "" if `x` has these elements in row-major order, or else the first difference. Each may be off
/// by `tolerance` times the greater of 1 and its expected size. NaN matches NaN.
std::string difference(const Tensor& x, const std::vector<double>& expected, double tolerance = 0);

/// The same, against a tensor, whose dtype and shape must match too.
std::string tensor_difference(const Tensor& x, const Tensor& expected, double tolerance = 0);

/// Whether the dtypes, the shapes and the bytes of every element agree.
bool same_bits(const Tensor& x, const Tensor& y);

/// The message of the `Kind` that `f` throws, or "nothing was thrown".
template <class Kind>
std::string message_of(const std::function<void()>& f) {
  try {
    f();
  } catch (const Kind& error) {
    return error.what();
  }
  return "nothing was thrown";
}

/// A new folder that is removed with all it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }
  std::string file(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

}  // namespace xtape::testing

/// CHECK_VALUES(x, {1, 2, 3}) or CHECK_VALUES(x, {1, 2, 3}, 1e-6).
#define CHECK_VALUES(...) CHECK(::xtape::testing::difference(__VA_ARGS__) == std::string())

/// CHECK_TENSOR(x, expected) or CHECK_TENSOR(x, expected, 1e-6).
#define CHECK_TENSOR(...) CHECK(::xtape::testing::tensor_difference(__VA_ARGS__) == std::string())

/// CHECK_ERROR(ShapeError, "do not broadcast", x + y): the kind, part of the message, the code.
#define CHECK_ERROR(Kind, part, ...)                                                 \
  do {                                                                               \
    const std::string error_message =                                                \
        ::xtape::testing::message_of<Kind>([&] { static_cast<void>(__VA_ARGS__); }); \
    INFO(error_message);                                                             \
    CHECK(error_message.find(part) != std::string::npos);                            \
  } while (false)
