// Integers as vectors with one element on.
#include "dispatch/op.hpp"
#include "ops/array/arguments.hpp"
#include "ops/array/family.hpp"
#include "ops/array/movement.hpp"
#include "xtape/creation.hpp"
#include "xtape/names.hpp"
#include "xtape/nn/encoding.hpp"

namespace xtape {
namespace detail {
namespace {

struct OneHot : Op {
  static constexpr auto name = "OneHot";
  static constexpr auto function = "one_hot";
  static constexpr auto calculus = Calculus::cut;
  static constexpr DTypeSet dtypes = integers;
  std::int64_t depth, axis;
  Scalar on_value, off_value;
  DType dtype;

  Tensor forward(const Tensor& indices) const {
    if (depth < 0) fail<ValueError>(function, "depth must be at least 0, got ", depth);
    const Shape& dims = node(indices).shape;
    const auto at = static_cast<std::size_t>(normalize_axis(function, axis, indices.rank() + 1));
    Tensor out = allocate(function, dtype, with_inserted(function, dims, at, depth));
    fill_with(function, out, off_value);
    alignas(16) char on[16];
    store_scalar(function, on_value, dtype, on);
    if (node(out).size == 0) return out;
    const Tensor wide = packed(converted(indices, int64));
    const std::int64_t outer = product(dims, 0, at), inner = product(dims, at, dims.size());
    with_size(element_size(out), [&](auto size) {
      const auto* index = data_of<std::int64_t>(wide);
      char* values = address(out);
      for (std::int64_t o = 0; o < outer; ++o) {
        for (std::int64_t i = 0; i < inner; ++i, ++index) {
          if (*index < 0 || *index >= depth) continue;
          std::memcpy(values + ((o * depth + *index) * inner + i) * size, on, size);
        }
      }
    });
    return out;
  }
  void fields(Fields& field) {
    field("depth", depth);
    field("axis", axis);
    field.number("on_value", on_value);
    field.number("off_value", off_value);
    field("T", dtype);
  }
  Tensor batch(Batch& rows) const {
    OneHot op = *this;
    op.axis = Batch::shifted(axis);
    return run(op, rows[0]);
  }
  static Tensors call(const Call& call) {
    call.expect_inputs(1, 4);
    OneHot op{{}, call.integer(1, "depth"), call.integer("axis", -1), 1, 0, float32};
    if (call.inputs().size() > 2) {
      check_same_dtype(function, call.input(2), call.input(3), "on_value and off_value");
      op.on_value = only_number(function, "on_value", call.input(2));
      op.off_value = only_number(function, "off_value", call.input(3));
      op.dtype = call.input(2).dtype();
    }
    return {run(op, call.input(0))};
  }
};

}  // namespace

void list_one_hot_ops(OpList& ops) { ops.add<OneHot>(); }

}  // namespace detail

Tensor one_hot(const Tensor& indices, std::int64_t depth, OneHotOptions options) {
  return detail::run(
      detail::OneHot{{}, depth, options.axis, options.on_value, options.off_value, options.dtype},
      indices);
}

Tensor nn::one_hot_encoding(const Tensor& labels, std::int64_t num_classes,
                            const OneHotEncodingOptions& options) {
  Tensor encoded = one_hot(labels, num_classes,
                           {options.on_value, options.off_value, -1, options.on_value.dtype()});
  for (const std::string& collection : options.outputs_collections) {
    add_to_collection(collection, encoded, options.scope);
  }
  return encoded;
}

}  // namespace xtape
