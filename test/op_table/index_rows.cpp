// Rows for gathers, scatters and the random ops that take a tensor.
#include "op_table/array_references.hpp"
#include "xtape/nn/dropout.hpp"
#include "xtape/random.hpp"

namespace xtape::testing {
namespace {

// Four places in the first two axes of shape [2, 3, 2], one of them twice.
const Input places = indices({4, 2}, {1, 2, 0, 0, 1, 2, 0, 1});

Array scattered(Array out, const Array& at, const Array& updates, bool adds) {
  for_each_position(updates.shape, [&](const Position& p) {
    Number& element = out.at({index_at(at, {p[0], 0}), index_at(at, {p[0], 1}), p[1]});
    element = updates.at(p) + (adds ? element : 0.0);
  });
  return out;
}

Arrays segment_sums(const Arrays& in, DType /*unused*/) {
  Array out(Position{3, in[0].shape[1]});
  for_each_position(in[0].shape, [&](const Position& p) {
    const std::int64_t id = index_at(in[1], {p[0]});
    if (id >= 0) out.at({id, p[1]}) += in[0].at(p);
  });
  return {out};
}

// Dropout keeps an element if the uniform number in its place is at least the rate.
Arrays dropped_out(const Arrays& in, DType /*unused*/) {
  Array out = in[0];
  const auto chances = random::Generator(7).uniform({out.values.size()}).to_vector<double>();
  for (std::size_t i = 0; i < chances.size(); ++i) out.values[i] *= chances[i] < 0.25 ? 0 : 4.0 / 3;
  return {out};
}

Tensors seeded_dropout(const Tensors& in) {
  random::set_seed(7);
  return call("Dropout", in, {{"rate", 0.25}});
}

// clang-format off
const Rows gathers({
    {"GatherV2", "take", "index_select", {{{2, 4, 3}}, indices({2, 2}, {3, 0, 3, 1}),
     indices({}, {1})}, {}, computed({2, 2, 2, 3}, [](const Arrays& in, const Position& p) {
       return in[0].at({p[0], index_at(in[1], {p[1], p[2]}), p[3]}); })},
    {"GatherV2", "", "", {{{2, 2, 4}}, indices({2, 3}, {3, 0, 3, 1, 2, 2}), indices({}, {2})},
     {{"batch_dims", std::int64_t{1}}},
     computed({2, 2, 3}, [](const Arrays& in, const Position& p) {
       return in[0].at({p[0], p[1], index_at(in[1], {p[0], p[2]})}); })},
    {"GatherNd", "x[i, j]", "x[i, j]", {{{2, 3, 2}}, places}, {},
     computed({4, 2}, [](const Arrays& in, const Position& p) {
       return in[0].at({index_at(in[1], {p[0], 0}), index_at(in[1], {p[0], 1}), p[1]}); })},
    {"TakeAlongAxis", "take_along_axis", "take_along_dim",
     {{{2, 3}}, indices({2, 2}, {2, 2, 1, 0})}, {{"axis", std::int64_t{-1}}},
     computed({2, 2}, [](const Arrays& in, const Position& p) {
       return in[0].at({p[0], index_at(in[1], p)}); })},
    {"TakeAlongAxis", "", "", {{{1, 3, 2}}, indices({2, 2, 1}, {2, 2, 1, 0})},
     {{"axis", std::int64_t{1}}}, computed({2, 2, 2}, [](const Arrays& in, const Position& p) {
       return in[0].at({0, index_at(in[1], {p[0], p[1], 0}), p[2]}); })},
    {"BooleanMask", "x[mask]", "x[mask]", {{{4, 2}}, {{4}, 0, 0, boolean, {0, 1, 0, 1}}}, {},
     moved({2, 2}, [](const Position& p) { return Position{2 * p[0] + 1, p[1]}; })},
});

const Rows scatters({
    {"ScatterNd", "add.at", "index_put", {places, {{4, 2}}, indices({3}, {2, 3, 2})}, {},
     [](const Arrays& in, DType) {
       return Arrays{scattered(Array(Position{2, 3, 2}), in[0], in[1], true)}; }},
    {"TensorScatterAdd", "add.at", "index_put", {{{2, 3, 2}}, places, {{4, 2}}}, {},
     [](const Arrays& in, DType) { return Arrays{scattered(in[0], in[1], in[2], true)}; }},
    {"TensorScatterUpdate", "x[i, j] = u", "index_put", {{{2, 3, 2}}, places, {{4, 2}}}, {},
     [](const Arrays& in, DType) { return Arrays{scattered(in[0], in[1], in[2], false)}; }},
    {"UnsortedSegmentSum", "add.at", "index_add",
     {{{4, 2}}, indices({4}, {2, -1, 0, 2}), indices({}, {3})}, {}, segment_sums},
    {"UnsortedSegmentSum", "", "", {{{3, 13}}, indices({3}, {1, 1, 0}), indices({}, {3})}, {},
     segment_sums},
});

const Rows sampling({
    {"Dropout", "", "nn.functional.dropout", {{{3, 7}}}, {}, dropped_out, seeded_dropout},
    {"Categorical", "random.choice", "multinomial",
     {{{2, 3}, 0, 0, none, {-900, 1, -900, -900, -900, 2}}}, {}, listed({2}, {1, 2})},
});
// clang-format on

}  // namespace
}  // namespace xtape::testing
