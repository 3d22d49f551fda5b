#include "sparse/dependence_rules.hpp"

#include <string_view>
#include <unordered_map>

#include "ops/array/movement.hpp"
#include "sparse/products.hpp"
#include "transforms/modes.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"

namespace xtape::detail {
namespace {

using Integers = std::vector<std::int64_t>;

template <class T>
T attribute(const Site& site, const char* name) {
  return std::get<T>(attributes_of(*site.step.def, site.step.state).at(name));
}

AxisSet axis_bit(std::int64_t axis, std::size_t rank) {
  return AxisSet{1} << (axis < 0 ? axis + static_cast<std::int64_t>(rank) : axis);
}

AxisSet axes_in(const Integers& list) {
  AxisSet axes = 0;
  for (const std::int64_t axis : list) axes |= AxisSet{1} << axis;
  return axes;
}

Tensor reshaped(const Tensor& sets, const Shape& shape) {
  return sets.defined() ? reshape(sets, shape) : sets;
}

// The union along these axes of an input, which count from the end.
Tensor united_along(Site& site, std::size_t input, std::initializer_list<int> axes) {
  AxisSet set = 0;
  for (const int axis : axes) set |= axis_bit(axis, site.input_shape(input).size());
  return site.sets.unite_along(site.inputs[input], set);
}

// Empty sets in place of none, for an op to run on.
Tensor& written_out(Site& site, std::size_t input) {
  Tensor& sets = site.inputs[input];
  if (!sets.defined()) sets = zeros(site.input_shape(input), float64);
  return sets;
}

Tensors run_on(const Site& site, const Tensors& inputs, Tensor* spent = nullptr) {
  Tensors outputs(site.step.output_count);
  site.step.def->run(site.step.state, Addresses(inputs), {outputs.data(), outputs.size()}, spent);
  return outputs;
}

Tensors dense(Site& site) {
  Tensor all;
  for (const Tensor& sets : site.inputs) {
    all = site.sets.unite(all, reshaped(site.sets.unite_along(sets, ~AxisSet{0}), {}));
  }
  return {all};
}

Tensors elementwise(Site& site) {
  Tensor all;
  for (const Tensor& sets : site.inputs) all = site.sets.unite(all, sets);
  return {all};
}

// Each element of the result is a copy of one, or 0. So the op itself can move the sets.
Tensors copying(Site& site) {
  for (std::size_t i = 0; i < site.inputs.size(); ++i) written_out(site, i);
  return run_on(site, site.inputs, site.inputs.data());
}

// Each element is added to one of the result, or to none. The op's gradient says which.
Tensors adding(Site& site) {
  Tensors inputs;
  for (std::size_t i = 0; i < site.inputs.size(); ++i) inputs.push_back(written_out(site, i));
  const Tensors places =
      Trace(
          "sparse::jacobian", [&](const Tensors& all) { return run_on(site, all); }, inputs)
          .pull_back({single_sets(site.output_shape())});
  Tensor all;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!is_differentiable(inputs[i].dtype())) continue;
    all = site.sets.unite(all, site.sets.unite_at(inputs[i], places[i], site.output_shape()));
  }
  return {all};
}

// In place, since a loop may write a large tensor one element at a time.
Tensors writing_a_part(Site& site) {
  const Attrs attrs = attributes_of(*site.step.def, site.step.state);
  const Region part{std::get<Integers>(attrs.at("shape")), std::get<Integers>(attrs.at("strides")),
                    std::get<std::int64_t>(attrs.at("offset"))};
  Tensor whole = std::move(written_out(site, 0));
  if (!is_exclusive(whole)) whole = copy_of(whole);
  if (product(part.shape, 0, part.shape.size()) == 0) return {whole};
  Tensor sets = written_out(site, 1);
  if (std::get<bool>(attrs.at("adds"))) sets = site.sets.unite(sets, copy_of(view(whole, part)));
  copy_region(whole, part, sets, {part.shape, broadcast_strides(sets, part.shape)});
  return {whole};
}

// The elements along some axes all mix, in inputs of one rank. A result may lack those axes.
Tensors mixing_along(Site& site, AxisSet axes) {
  Tensor all;
  for (const Tensor& sets : site.inputs)
    all = site.sets.unite(all, site.sets.unite_along(sets, axes));
  const bool lacks_axes = site.output_shape().size() < site.input_shape(0).size();
  return {lacks_axes ? reshaped(all, site.output_shape()) : all};
}
Tensors reducing(Site& site) {
  return mixing_along(site, axes_in(attribute<Integers>(site, "reduction_indices")));
}
Tensors standardizing(Site& site) {
  return mixing_along(site, axes_in(attribute<Integers>(site, "axes")));
}
Tensors along_an_axis(Site& site) {
  return mixing_along(site,
                      axis_bit(attribute<std::int64_t>(site, "axis"), site.input_shape(0).size()));
}
Tensors normalizing_rows(Site& site) {
  site.inputs[0] = united_along(site, 0, {-1});
  return site.step.output_count == 1 ? elementwise(site) : dense(site);
}

Tensors spreading(Site& site) {
  Shape kept = site.output_shape();
  for (const std::int64_t axis : attribute<Integers>(site, "reduction_indices")) kept[axis] = 1;
  return {reshaped(site.inputs[0], kept)};
}

Tensors accumulating(Site& site) {
  const Tensor in = packed(written_out(site, 0)), out = allocate_like(in);
  const auto axis = static_cast<std::size_t>(
      normalize_axis("cumsum", attribute<std::int64_t>(site, "axis"), in.rank()));
  const bool exclusive = attribute<bool>(site, "exclusive"),
             reverse = attribute<bool>(site, "reverse");
  const std::int64_t length = in.shape()[axis], inner = product(in.shape(), axis + 1, in.rank());
  for (std::int64_t line = 0; line * length < in.size(); ++line) {
    IndexSets::Id so_far = 0;
    for (std::int64_t i = 0; i < length; ++i) {
      const std::int64_t at =
          (line / inner * length + (reverse ? length - 1 - i : i)) * inner + line % inner;
      const IndexSets::Id before = so_far;
      so_far = site.sets.unite(so_far, static_cast<IndexSets::Id>(data_of<double>(in)[at]));
      mutable_data<double>(out)[at] = exclusive ? before : so_far;
    }
  }
  return {out};
}

// A row of input 0 and a column of input 1. Beside a vector, the result lacks an axis.
Tensor of_product(Site& site, bool transpose_a, bool transpose_b) {
  const bool is_vector[] = {site.input_shape(0).size() == 1, site.input_shape(1).size() == 1};
  Tensor all;
  for (const std::size_t side : {0, 1}) {
    if (!site.inputs[side].defined()) continue;
    const bool runs_along_last = is_vector[side] || (side == 0 ? !transpose_a : transpose_b);
    Tensor lines = runs_along_last ? squeeze(united_along(site, side, {-1}), -1)
                                   : squeeze(united_along(site, side, {-2}), -2);
    if (!is_vector[0] && !is_vector[1]) lines = expand_dims(lines, side == 0 ? -1 : -2);
    all = site.sets.unite(all, lines);
  }
  return all;
}
Tensors multiplying(Site& site) {
  return {
      of_product(site, attribute<bool>(site, "transpose_a"), attribute<bool>(site, "transpose_b"))};
}
Tensors dense_layer(Site& site) {
  return {site.sets.unite(of_product(site, false, false), site.inputs[2])};
}

// The whole matrix, and one column of the right-hand side.
Tensors solving(Site& site) {
  return {site.sets.unite(united_along(site, 0, {-2, -1}), united_along(site, 1, {-2}))};
}

// Each matrix of input 0 is apart from the others. Every input and output has its leading axes.
Tensors by_matrices(Site& site) {
  const std::size_t leading = site.input_shape(0).size() - 2;
  Shape shape = subshape(site.input_shape(0), 0, leading);
  Tensor all;
  for (const Tensor& sets : site.inputs) {
    all =
        site.sets.unite(all, reshaped(site.sets.unite_along(sets, ~AxisSet{0} << leading), shape));
  }
  Tensors outputs;
  for (std::size_t i = 0; i < site.step.output_count; ++i) {
    Shape aligned = shape;
    while (aligned.size() < site.output_shape(i).size()) aligned.push_back(1);
    outputs.push_back(reshaped(all, aligned));
  }
  return outputs;
}

// With one tap of the filters set to 1, a convolution copies. Channels all mix.
template <std::size_t images>
Tensors convolving(Site& site) {
  constexpr std::size_t filters = 1 - images;
  Tensor all = reshaped(site.sets.unite_along(site.inputs[filters], ~AxisSet{0}), {});
  if (!site.inputs[images].defined()) return {all};
  const Shape& shape = site.input_shape(filters);
  Tensors inputs(2);
  inputs[images] = broadcast_to(united_along(site, images, {-1}), site.input_shape(images));
  for (std::int64_t tap = 0; shape[2] * shape[3] > 0 && tap < shape[0] * shape[1]; ++tap) {
    inputs[filters] = zeros(shape, float64);
    // Only the first channel of the result is sure to be one that this reaches.
    inputs[filters].at(tap / shape[1], tap % shape[1], 0, 0) = 1;
    all = site.sets.unite(all, run_on(site, inputs)[0](ellipsis, Slice{0, 1}));
  }
  return {all};
}

Tensors sparse_times_dense(Site& site) {
  if (site.input_shape(0).size() > 1) return dense(site);
  const auto& op = *static_cast<const SparseTimesDense*>(site.step.state);
  const int axis = op.form.axis();
  Tensor from = op.form.pattern->column_indices(), to = op.form.pattern->row_indices();
  if (op.transposed) std::swap(from, to);
  Tensor terms = gather(written_out(site, 1), from, axis);
  if (const Tensor& values = site.inputs[0]; values.defined()) {
    terms = site.sets.unite(terms, op.form.has_columns ? expand_dims(values, -1) : values);
  }
  const Shape& shape = site.output_shape();
  return {site.sets.unite_at(terms, gather(single_sets(shape), to, axis), shape)};
}

Tensors sampling(Site& site) {
  const auto& op = *static_cast<const SampledProduct*>(site.step.state);
  const int axis = op.form.axis();
  const Tensor terms =
      site.sets.unite(gather(written_out(site, 0), op.form.pattern->row_indices(), axis),
                      gather(written_out(site, 1), op.form.pattern->column_indices(), axis));
  const AxisSet summed = (~AxisSet{0} << op.leading) & ~axis_bit(axis, terms.rank());
  return {reshape(site.sets.unite_along(terms, summed), site.output_shape())};
}

Tensors sparse_times_sparse(Site& site) {
  if (site.input_shape(0).size() > 1) return dense(site);
  const auto& op = *static_cast<const SparseTimesSparse*>(site.step.state);
  Int32s entries[3];
  op.for_each_term(0, op.patterns[0]->height(), [&](auto... each) {
    Int32s* list = entries;
    (list++->push_back(static_cast<std::int32_t>(each)), ...);
  });
  const auto terms_of = [&](std::size_t input, int role) {
    return gather(written_out(site, input), index_tensor(entries[role]));
  };
  const Tensor terms =
      site.sets.unite(terms_of(0, op.result == 0 ? 1 : 0), terms_of(1, op.result == 2 ? 1 : 2));
  return {site.sets.unite_at(terms, index_tensor(entries[op.result]) + 1, site.output_shape())};
}

using RuleTable = std::unordered_map<std::string_view, DependenceRule>;

RuleTable make_table() {
  RuleTable table;
  const auto add = [&](Tensors (*apply)(Site&), std::initializer_list<const char*> names) {
    for (const char* name : names) table[name] = {apply, true, apply == copying || apply == adding};
  };
  add(elementwise, {"AddN", "Dropout"});
  add(copying, {"Reshape", "ExpandDims", "Squeeze", "Transpose", "BroadcastTo", "ReverseV2"});
  add(copying, {"StridedSlice", "StridedSliceGrad", "ReadPart", "Pack", "ConcatV2", "Unpack"});
  add(copying, {"Split", "SplitV", "Roll", "ReverseSequence", "MirrorPad", "BooleanMask"});
  add(copying, {"GatherV2", "GatherNd", "TakeAlongAxis", "TensorScatterUpdate"});
  add(copying, {"MatrixTranspose", "MatrixDiag", "MatrixDiagPart", "MatrixBandPart"});
  add(copying, {"UnsortedSegmentSumGrad", "Decompress"});
  add(adding, {"Pad", "MirrorPadGrad", "ScatterNd", "TensorScatterAdd", "UnsortedSegmentSum"});
  add(adding, {"Unpick"});
  add(writing_a_part, {"WritePart"});
  add(reducing, {"Sum", "Mean", "Prod", "Max", "Min", "EuclideanNorm", "ReduceVariance"});
  add(reducing, {"ReduceStd", "ReduceLogSumExp"});
  add(standardizing, {"Standardize"});
  add(along_an_axis, {"Softmax", "LogSoftmax", "SoftmaxGrad", "LogSoftmaxGrad", "Cumprod"});
  add(along_an_axis, {"ProductsDerivative", "ProductsGradient"});
  add(normalizing_rows, {"LayerNorm"});
  add(spreading, {"Spread"});
  add(accumulating, {"Cumsum"});
  add(multiplying, {"MatMul", "AbsorbingMatMul"});
  add(dense_layer, {"Dense"});
  add(solving, {"LuSolve", "MatrixTriangularSolve", "TridiagonalSolve"});
  add(by_matrices, {"Cholesky", "CholeskyGrad", "MatrixInverse", "LuDeterminant", "Cofactors"});
  add(by_matrices, {"LuLogDeterminant", "Qr", "SelfAdjointEigV2", "Svd", "Eig"});
  add(by_matrices, {"MatrixExponential", "MatrixExponentialDerivative"});
  add(convolving<0>, {"Conv2D"});
  add(convolving<1>, {"Conv2DBackpropInput"});
  add(sparse_times_dense, {SparseTimesDense::name});
  add(sampling, {SampledProduct::name});
  add(sparse_times_sparse, {SparseTimesSparse::name});
  return table;
}

}  // namespace

DependenceRule dependence_rule(const OpDef& def) {
  if (def.batching == Batching::elementwise) return {elementwise, false, false};
  static const RuleTable& table = *new RuleTable(make_table());  // it is used during exit too
  const auto found = table.find(def.name);
  return found != table.end() ? found->second : DependenceRule{dense, false, false};
}

}  // namespace xtape::detail
