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

const Rows rows({
    resize_row(true, "half_pixel_centers", {0.25, 1.75}, {0, 0.25, 0.75, 1}),
    resize_row(true, "align_corners", {0, 0.5, 1, 1.5, 2}, {0}),
    resize_row(true, nullptr, {0, 1.5}, {0, 0.5, 1, 1}),
    resize_row(false, "half_pixel_centers", {0, 2}, {0, 0, 1, 1}),
    resize_row(false, "align_corners", {0, 1, 1, 2, 2}, {0}),
    resize_row(false, nullptr, {0, 1}, {0, 0, 1}),
});

}  // namespace
}  // namespace xtape::testing
