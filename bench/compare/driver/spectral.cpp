// Fourier transforms, and arithmetic on complex numbers.
#include "driver/rows.hpp"

namespace bench {
namespace {

Input complexes(const Dims& shape) { return {shape, -1, 1, Fill::complex}; }

std::vector<Row> transform_rows() {
  std::vector<Row> rows;
  const auto add = [&](const Dims& shape, double target) {
    Dims terms = shape;
    terms.back() = shape.back() / 2 + 1;
    rows.push_back({"fft " + text_of(shape), {"fft", {complexes(shape)}}, target});
    rows.push_back({"rfft " + text_of(shape), {"rfft", {{shape}}}, target});
    if (shape.back() % 2 != 0) return;
    rows.push_back({"irfft " + text_of(shape), {"irfft", {complexes(terms)}}, target});
  };
  add({64}, 3);
  for (const Dims& shape : std::vector<Dims>{{1024},
                                             {16384},
                                             {44100},
                                             {100003},
                                             {1048576},
                                             {1000, 64},
                                             {256, 1000},
                                             {256, 1009},
                                             {256, 1024},
                                             {64, 4096},
                                             {16, 65536}}) {
    add(shape, 0.7);
  }
  rows.push_back({"fftn 512x512", {"fftn", {complexes({512, 512})}}, 0.7});
  rows.push_back({"rfftn 512x512", {"rfftn", {{{512, 512}}}}, 0.7});
  rows.push_back({"stft 8x16000, frames of 512", {"stft", {{{8, 16000}}, {{512}}}}, 0.7});
  return rows;
}

std::vector<Row> arithmetic_rows() {
  std::vector<Row> rows;
  for (const std::int64_t size : {16384, 1048576}) {
    const Input z = complexes({size}), x{{size}};
    const std::string elements = " " + std::to_string(size);
    for (const std::string work : {"multiply", "add", "divide"}) {
      rows.push_back({work + elements, {work, {z, z}}, 1});
    }
    rows.push_back({"multiply by reals" + elements, {"multiply", {z, x}}, 1});
    for (const std::string work : {"abs", "exp"}) rows.push_back({work + elements, {work, {z}}, 1});
  }
  return rows;
}

std::vector<Row> in_float64(std::vector<Row> rows) {
  for (Row& row : rows) row.task.float64 = true;
  return rows;
}

}  // namespace

std::vector<Group> spectral_groups() {
  return {{"fourier32", "Fourier transforms in float32", transform_rows()},
          {"fourier64", "Fourier transforms in float64", in_float64(transform_rows())},
          {"complex64", "Arithmetic on complex64", arithmetic_rows()},
          {"complex128", "Arithmetic on complex128", in_float64(arithmetic_rows())}};
}

}  // namespace bench
