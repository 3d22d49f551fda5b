#include <limits>
#include <locale>
#include <sstream>

#include "support/shorthands.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"

using namespace xtape;
using namespace xtape::testing;

namespace {

std::string elements(const Tensor& x, SummarizeOptions options = {}) {
  const std::string text = x.summarize(options);
  return text.substr(text.find('\n') + 1);
}

}  // namespace

TEST_CASE("a tensor prints as a header and NumPy's layout") {
  CHECK(constant({1.0, 2.34, 0.5}).summarize() == "FLOAT64[3]\n[1.0, 2.34, 0.5]");
  CHECK(constant(42).summarize() == "INT32[]\n42");
  CHECK(constant({true, false}).summarize() == "BOOL[2]\n[true, false]");
  CHECK(zeros({2, 0}).summarize() == "FLOAT32[2, 0]\n[]");
  CHECK(Tensor().summarize() == "UNDEFINED");
  CHECK(elements(transpose(constant({{1, -20}, {300, 4}}))) == "[[  1, 300],\n [-20,   4]]");
  CHECK(elements(range(6)) == "[0, 1, 2, 3, 4, 5]");
  CHECK(elements(range(7)) == "[0, 1, 2, ..., 4, 5, 6]");
  CHECK(elements(fill({3, 3, 3}, 7), {1}) ==
        "[[[7, ..., 7],\n  ...,\n  [7, ..., 7]],\n\n ...,\n\n"
        " [[7, ..., 7],\n  ...,\n  [7, ..., 7]]]");
  CHECK(elements(broadcast_to(constant(1), {std::int64_t{1} << 40}), {1}) == "[1, ..., 1]");
  CHECK_ERROR(ValueError, "edge_items", range(3).summarize({-1}));
}

TEST_CASE("numbers print with the fewest digits that read back the same") {
  CHECK(elements(constant({0.1F, 3e30F, 100000.F, -0.F, 1e-4F, 1.5e-5F})) ==
        "[0.1, 3e+30, 100000.0, -0.0, 0.0001, 1.5e-05]");
  CHECK(elements(constant({0.1 + 0.2, -infinity, infinity - infinity})) ==
        "[0.30000000000000004, -inf, nan]");
  CHECK(elements(constant({0.1, 65504, -0.999}, float16)) == "[0.1, 65500.0, -0.999]");
  CHECK(elements(constant(3.14159, bfloat16)) == "3.14");
  CHECK(elements(constant(std::numeric_limits<std::int64_t>::max())) == "9223372036854775807");
  CHECK(elements(constant(std::int8_t{65})) == "65");
  CHECK(elements(constant(std::complex<float>(1, -0.5))) == "1.0-0.5j");
  CHECK(elements(constant({3.14159, 2.0, 999.9}), {3, 3}) == "[3.14, 2.0, 1000.0]");
}

TEST_CASE("printing ignores the stream's locale") {
  struct Commas : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    std::string do_grouping() const override { return "\1"; }
  };
  std::ostringstream stream;
  stream.imbue(std::locale(std::locale::classic(), new Commas));
  stream << fill({1, 1}, 1234.5);
  CHECK(stream.str() == "FLOAT64[1, 1]\n[[1234.5]]");
}
