// Rows for resizing, and for the other ops of models that are made of plainer ones.
#include <algorithm>
#include <cmath>

#include "op_table/op_case.hpp"

namespace xtape::testing {
namespace {

// From 3 by 2 pixels, where the row states the place of each new row and column among the old.
OpCase resize_row(bool bilinear, const char* flag, const std::vector<double>& ys,
                  const std::vector<double>& xs) {
  const Position size = {static_cast<std::int64_t>(ys.size()),
                         static_cast<std::int64_t>(xs.size())};
  const auto reference = [=](const Arrays& in, DType /*dtype*/) -> Arrays {
    const auto tent = [](double place, std::int64_t pixel) {
      return std::max(0.0, 1 - std::abs(place - static_cast<double>(pixel)));
    };
    return {{{2, size[0], size[1], 2}, [&](const Position& at) {
               Number sum = 0;
               for_each_position({3, 2}, [&](const Position& old) {
                 sum += in[0].at({at[0], old[0], old[1], at[3]}) * tent(ys[at[1]], old[0]) *
                        tent(xs[at[2]], old[1]);
               });
               return sum;
             }}};
  };
  Attrs attrs = {{"size", size}};
  if (flag != nullptr) attrs.emplace(flag, true);
  return {bilinear ? "ResizeBilinear" : "ResizeNearestNeighbor",
          "",
          "nn.functional.interpolate",
          {{{2, 3, 2, 2}}},
          attrs,
          reference};
}

Arrays rms_norm(const Arrays& in, DType /*dtype*/) {
  return {{in[0].shape, [&](const Position& at) {
             Number sum = 0;
             for (std::int64_t j = 0; j < 5; ++j) sum += std::pow(in[0].at({at[0], j}), 2);
             return in[0].at(at) / std::sqrt(sum / 5.0 + 0.01) * in[1].at({at[1]});
           }}};
}

// Of [2, 3, 4], in two groups.
Arrays group_norm(const Arrays& in, DType /*dtype*/) {
  return {{in[0].shape, [&](const Position& at) {
             Number mean = 0, mean_square = 0;
             for_each_position({3, 2}, [&](const Position& other) {
               const Number x = in[0].at({at[0], other[0], at[2] / 2 * 2 + other[1]});
               mean += x / 6.0;
               mean_square += x * x / 6.0;
             });
             const Number unit =
                 (in[0].at(at) - mean) / std::sqrt(mean_square - mean * mean + 0.01);
             return unit * in[1].at({at[2]}) + in[2].at({at[2]});
           }}};
}

// Two pairs, each a complex number that is multiplied by a phase, and an element that stays.
OpCase rotary_row(bool interleaved) {
  const auto reference = [=](const Arrays& in, DType /*dtype*/) -> Arrays {
    Array out = in[0];
    for_each_position({2, 3, 2}, [&](const Position& at) {
      Number& a = out.at({at[0], at[1], interleaved ? 2 * at[2] : at[2]});
      Number& b = out.at({at[0], at[1], interleaved ? 2 * at[2] + 1 : 2 + at[2]});
      const double angle = (in[1].at({at[1]}) * in[2].at({at[2]})).real();
      const Number turned = Number(a.real(), b.real()) * std::polar(1.0, angle);
      a = turned.real();
      b = turned.imag();
    });
    return {out};
  };
  return {"RotaryEmbedding",
          "",
          "",
          {{{2, 3, 5}}, indices({3}, {0, 1, 7}), {{2}, 0.1, 1}},
          {{"interleaved", interleaved}},
          reference};
}

Number huber(Number label, Number prediction) {
  const double error = std::abs(label - prediction);
  return error <= 1.5 ? error * error / 2 : 1.5 * (error - 0.75);
}

const Rows rows({
    {"RmsNorm", "", "rms_norm", {{{3, 5}}, {{5}}}, {{"epsilon", 0.01}}, rms_norm},
    {"GroupNorm",
     "",
     "group_norm",
     {{{2, 3, 4}}, {{4}}, {{4}}},
     {{"groups", std::int64_t{2}}, {"epsilon", 0.01}},
     group_norm},
    rotary_row(false),
    rotary_row(true),
    {"HuberLoss",
     "",
     "nn.functional.huber_loss",
     {{{3, 5}}, {{5}}},
     {{"delta", 1.5}},
     each_pair(huber)},
    resize_row(true, "half_pixel_centers", {0.25, 1.75}, {0, 0.25, 0.75, 1}),
    resize_row(true, "align_corners", {0, 0.5, 1, 1.5, 2}, {0}),
    resize_row(true, nullptr, {0, 1.5}, {0, 0.5, 1, 1}),
    resize_row(false, "half_pixel_centers", {0, 2}, {0, 0, 1, 1}),
    resize_row(false, "align_corners", {0, 1, 1, 2, 2}, {0}),
    resize_row(false, nullptr, {0, 1}, {0, 0, 1}),
});

}  // namespace
}  // namespace xtape::testing
