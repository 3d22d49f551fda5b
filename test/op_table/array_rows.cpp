// Rows for creation, views, slices, joins and padding.
#include "op_table/array_references.hpp"

namespace xtape::testing {
namespace {

using List = std::vector<std::int64_t>;

Input number(double value) { return {{}, 0, 0, none, {value}}; }

Reference everywhere(double value) {
  return each([=](Number /*unused*/) { return value; });
}

Reference same_order(const Position& shape) {
  return [=](const Arrays& in, DType /*unused*/) {
    Array out(shape);
    out.values = in[0].values;
    return Arrays{out};
  };
}

// Pieces of a matrix, by their first columns and shapes.
Reference columns(const std::vector<std::pair<std::int64_t, Position>>& pieces, int input = 0) {
  return [=](const Arrays& in, DType /*unused*/) {
    Arrays out;
    for (const auto& piece : pieces) {
      out.emplace_back(piece.second, [&](const Position& p) {
        return in[input].at({p[0], piece.first + (p.size() > 1 ? p[1] : 0)});
      });
    }
    return out;
  };
}

// Widths (1, 2) and (2, 0) around a matrix of shape [3, 4].
const Input widths = indices({2, 2}, {1, 2, 2, 0});

Reference padded_with(double value) {
  return computed({6, 6}, [=](const Arrays& in, const Position& p) {
    const bool inside = p[0] >= 1 && p[0] < 4 && p[1] >= 2;
    return inside ? in[0].at({p[0] - 1, p[1] - 2}) : value;
  });
}

Position mirrored(const Position& p, std::int64_t repeated) {
  const auto fold = [&](std::int64_t i, std::int64_t length) {
    return i < 0 ? -i - repeated : i >= length ? 2 * length - 2 + repeated - i : i;
  };
  return {fold(p[0] - 1, 3), fold(p[1] - 2, 4)};
}

Arrays unmirrored(const Arrays& in, DType /*unused*/) {
  Array out(Position{3, 4});
  for_each_position({6, 6}, [&](const Position& p) { out.at(mirrored(p, 0)) += in[0].at(p); });
  return {out};
}

Attr word(const char* text) { return std::string(text); }

// clang-format off
const Rows creation({
    {"ZerosLike", "zeros_like", "zeros_like", {{{2, 3}}}, {}, everywhere(0)},
    {"OnesLike", "ones_like", "ones_like", {{{2, 3}}}, {}, everywhere(1)},
    {"Fill", "full", "full", {indices({2}, {2, 3}), {{}}}, {},
     computed({2, 3}, [](const Arrays& in, const Position&) { return in[1].values[0]; })},
    {"Range", "arange", "arange", {number(1), number(40), number(3)}, {}, listed({13},
     {1, 4, 7, 10, 13, 16, 19, 22, 25, 28, 31, 34, 37})},
    {"LinSpace", "linspace", "linspace", {number(1), number(-1), indices({}, {5})}, {},
     listed({5}, {1, 0.5, 0, -0.5, -1})},
    {"Shape", "shape", "Tensor.shape", {{{2, 1, 3}}}, {}, listed({3}, {2, 1, 3})},
    {"OneHot", "", "nn.functional.one_hot", {{{3}, 0, 0, none, {2, 7, 0}}},
     {{"depth", std::int64_t{3}}}, listed({3, 3}, {0, 0, 1, 0, 0, 0, 1, 0, 0})},
    {"OneHot", "", "", {{{2}, 0, 0, none, {2, 0}}, indices({}, {3}), indices({}, {5}),
     indices({}, {-1})}, {{"axis", std::int64_t{0}}}, listed({3, 2}, {-1, 5, -1, -1, 5, -1})},
});

const Rows views({
    {"Reshape", "reshape", "reshape", {{{2, 3, 4}}, indices({2}, {-1, 6})}, {}, same_order({4, 6})},
    {"Reshape", "", "", {{{4, 6}}}, {{"shape", List{2, 2, 1, 3, 2}}}, same_order({2, 2, 1, 3, 2})},
    {"ExpandDims", "expand_dims", "unsqueeze", {{{2, 3}}, indices({}, {-2})}, {},
     same_order({2, 1, 3})},
    {"Squeeze", "squeeze", "squeeze", {{{1, 2, 1, 3}}}, {}, same_order({2, 3})},
    {"Squeeze", "", "", {{{1, 2, 1}}}, {{"squeeze_dims", List{-1}}}, same_order({1, 2})},
    {"Transpose", "transpose", "permute", {{{2, 3, 4}}, indices({3}, {1, 2, 0})}, {},
     moved({3, 4, 2}, [](const Position& p) { return Position{p[2], p[0], p[1]}; })},
    {"BroadcastTo", "broadcast_to", "broadcast_to", {{{3, 1}}, indices({3}, {2, 3, 4})}, {},
     moved({2, 3, 4}, [](const Position& p) { return Position{p[1], 0}; })},
    {"ReverseV2", "flip", "flip", {{{2, 3, 4}}, indices({2}, {0, -1})}, {},
     moved({2, 3, 4}, [](const Position& p) { return Position{1 - p[0], p[1], 3 - p[2]}; })},
    {"Tile", "tile", "tile", {{{2, 3}}, indices({2}, {3, 2})}, {},
     moved({6, 6}, [](const Position& p) { return Position{p[0] % 2, p[1] % 3}; })},
});

const Rows slices({
    // x[1, newaxis, ..., ::-2], with each of the five masks.
    {"StridedSlice", "x[a:b:c]", "x[a:b:c]", {{{2, 3, 5}}, indices({4}, {1, 0, 0, 0}),
     indices({4}, {2, 0, 0, 0}), indices({4}, {1, 1, 1, -2})},
     {{"shrink_axis_mask", std::int64_t{1}}, {"new_axis_mask", std::int64_t{2}},
      {"ellipsis_mask", std::int64_t{4}}, {"begin_mask", std::int64_t{8}},
      {"end_mask", std::int64_t{8}}},
     moved({1, 3, 3}, [](const Position& p) { return Position{1, p[1], 4 - 2 * p[2]}; })},
    {"StridedSlice", "", "", {{{3, 9}}}, {}, moved({9}, [](const Position& p) {
       return Position{2, p[0]}; }), [](const Tensors& in) { return Tensors{in[0][-1]}; }},
    {"StridedSliceGrad", "", "", {indices({1}, {6}), indices({1}, {1}), indices({1}, {6}),
     indices({1}, {2}), {{3}}}, {}, computed({6}, [](const Arrays& in, const Position& p) {
       return p[0] % 2 == 1 ? in[4].at({p[0] / 2}) : 0.0; })},
    {"Slice", "x[a:b]", "narrow", {{{4, 5}}, indices({2}, {1, 2}), indices({2}, {2, -1})}, {},
     moved({2, 3}, [](const Position& p) { return Position{p[0] + 1, p[1] + 2}; })},
});

const Rows joins({
    {"Pack", "stack", "stack", {{{2, 3}}, {{2, 3}}, {{2, 3}}}, {{"axis", std::int64_t{-2}}},
     computed({2, 3, 3}, [](const Arrays& in, const Position& p) {
       return in[p[1]].at({p[0], p[2]}); })},
    {"Pack", "", "", {{{}}, {{}}}, {},
     computed({2}, [](const Arrays& in, const Position& p) { return in[p[0]].values[0]; })},
    {"ConcatV2", "concatenate", "cat", {{{2, 1}}, {{2, 0}}, {{2, 3}}, indices({}, {1})}, {},
     computed({2, 4}, [](const Arrays& in, const Position& p) {
       return p[1] < 1 ? in[0].at(p) : in[2].at({p[0], p[1] - 1}); })},
    {"Unpack", "unstack", "unbind", {{{3, 2}}}, {{"axis", std::int64_t{1}}},
     columns({{0, {3}}, {1, {3}}})},
    {"Split", "split", "chunk", {indices({}, {1}), {{3, 4}}}, {{"num_split", std::int64_t{2}}},
     columns({{0, {3, 2}}, {2, {3, 2}}}, 1)},
    {"SplitV", "split", "split", {{{2, 6}}, indices({3}, {1, -1, 2}), indices({}, {-1})}, {},
     columns({{0, {2, 1}}, {1, {2, 3}}, {4, {2, 2}}})},
});

const Rows paddings({
    {"Pad", "pad", "nn.functional.pad", {{{3, 4}}, widths}, {}, padded_with(0)},
    {"Pad", "", "", {{{3, 4}}, widths}, {{"constant_values", 1.0}}, padded_with(1)},
    {"MirrorPad", "pad", "nn.functional.pad", {{{3, 4}}, widths}, {{"mode", word("REFLECT")}},
     moved({6, 6}, [](const Position& p) { return mirrored(p, 0); })},
    {"MirrorPad", "", "", {{{3, 4}}, widths}, {{"mode", word("SYMMETRIC")}},
     moved({6, 6}, [](const Position& p) { return mirrored(p, 1); })},
    {"MirrorPadGrad", "", "", {{{6, 6}}, widths}, {{"mode", word("REFLECT")}}, unmirrored},
    {"Roll", "roll", "roll", {{{3, 5}}, indices({2}, {-1, 7}), indices({2}, {0, -1})}, {},
     moved({3, 5}, [](const Position& p) { return Position{(p[0] + 1) % 3, (p[1] + 3) % 5}; })},
    {"ReverseSequence", "", "", {{{4, 3}}, indices({3}, {3, 0, 4})},
     {{"seq_dim", std::int64_t{0}}, {"batch_dim", std::int64_t{1}}},
     computed({4, 3}, [](const Arrays& in, const Position& p) {
       const std::int64_t length = index_at(in[1], {p[1]});
       return in[0].at({p[0] < length ? length - 1 - p[0] : p[0], p[1]}); })},
});
// clang-format on

}  // namespace
}  // namespace xtape::testing
