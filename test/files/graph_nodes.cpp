// The nodes that Keras models freeze to, and graphs under `compile` and `vmap`.
#include <cmath>

#include "files/graph_text.hpp"
#include "support/shorthands.hpp"
#include "xtape/array.hpp"
#include "xtape/compile.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/registry.hpp"
#include "xtape/tape.hpp"
#include "xtape/vmap.hpp"

namespace xtape::testing {
namespace {

Function function_of(const std::string& nodes) {
  return [graph = load(input("x") + nodes)](const Tensor& x) {
    return graph.run({"y"}, {{"x", x}})[0];
  };
}

TEST_CASE("the text form takes Unicode escapes, and numbers past float64's range") {
  const auto name = [](const std::string& escaped) {
    return load(input(escaped)).placeholders()[0].name;
  };
  CHECK(name(R"(\u0041\u00e9\u20AC1)") == "A\xC3\xA9\xE2\x82\xAC\x31");
  CHECK(name(R"(\U0001F600\ud83d\ude00)") == "\xF0\x9F\x98\x80\xF0\x9F\x98\x80");
  CHECK_ERROR(IoError, "4 hexadecimal digits", name(R"(\u12)"));
  for (const char* bad : {R"(\ud83d)", R"(\ude00)", R"(\ud83d\u0041)", R"(\U00110000)"}) {
    CHECK_ERROR(IoError, "escapes are characters", name(bad));
  }

  const std::string zeros(400, '0');
  const Tensor numbers = value_of(
      "DT_DOUBLE", 6,
      "double_val: [1e999, -1E+99999f, 1e-999, 1" + zeros + "e-9, 0." + zeros + "1e9, -1e-999]");
  CHECK(numbers.to_vector<double>() == std::vector<double>{HUGE_VAL, -HUGE_VAL, 0, HUGE_VAL, 0, 0});
  CHECK(std::signbit(numbers[5].item<double>()));
  CHECK(std::isinf(value_of("DT_FLOAT", 1, "float_val: 1e39").item<float>()));
  CHECK_ERROR(IoError, "expected a number", value_of("DT_FLOAT", 1, "float_val: 1e999x"));
}

TEST_CASE("shapes may be given as TensorFlow allows") {
  CHECK(run_node("Reshape", {zeros({0, 3, 2}), constant({0, -1})}).shape() == Shape{0, 6});
  CHECK(run_node("Reshape", {zeros({0, 3, 2}), constant({-1, 3})}).shape() == Shape{0, 3});
  CHECK_ERROR(ShapeError, "node 'y'", run_node("Reshape", {zeros({2}), constant({0, -1})}));
  CHECK_ERROR(ShapeError, "node 'y'", run_node("Reshape", {zeros({0}), constant({0, -1, -1})}));

  CHECK_TENSOR(
      run_node("Conv2DBackpropInput", {constant({2, 3}), ones({2, 3, 4, 5}), ones({6, 1, 1, 5})}),
      5 * ones({6, 2, 3, 4}));
  const Tensors bytes_and_size = {constant({0, 3}, uint8, {1, 1, 2, 1}), constant({1, 4})};
  CHECK_TENSOR(run_node("ResizeBilinear", bytes_and_size),
               constant({0.0, 1.5, 3.0, 3.0}, float32, {1, 1, 4, 1}));
  CHECK_VALUES(run_node("ResizeBilinear", bytes_and_size, attr("half_pixel_centers", "b: true")),
               {0, 0.75, 2.25, 3});
  CHECK_VALUES(run_node("Conv2D", {ones({1, 1, 1, 1}), ones({1, 1, 1, 1})},
                        attr("padding", "s: 'EXPLICIT'") +
                            attr("explicit_paddings", "list { i: [0, 0, 0, 0, 2, 1, 0, 0] }")),
               {0, 0, 1, 0});
}

TEST_CASE("a bad index is an error unless the node's policy is to ignore it") {
  const auto policy = [](const std::string& name) {
    return attr("bad_indices_policy", "s: '" + name + "'");
  };
  const Tensor x = constant({1, 2, 3}), indices = constant({2, 3, -1, 0}, int32, {4, 1});
  const Tensor updates = constant({10, 20, 30, 40});
  CHECK_VALUES(run_node("GatherNd", {x, indices}, policy("IGNORE")), {3, 0, 0, 1});
  CHECK_VALUES(run_node("ScatterNd", {indices, updates, constant({3})}, policy("IGNORE")),
               {40, 0, 10});
  CHECK_VALUES(run_node("TensorScatterAdd", {x, indices, updates}, policy("IGNORE")), {41, 2, 13});
  CHECK_VALUES(run_node("TensorScatterUpdate", {x, indices, updates}, policy("IGNORE")),
               {40, 2, 10});
  CHECK_ERROR(ValueError, "gather_nd", run_node("GatherNd", {x, indices}, policy("ERROR")));
  CHECK_ERROR(ValueError, "got 'CLIP'", run_node("GatherNd", {x, indices}, policy("CLIP")));
}

TEST_CASE("blocks and shapes that do not fit are named") {
  const auto blocks = [](const char* op, const Tensor& block, const Tensor& margins) {
    run_node(op, {ones({2, 3}), block, margins});
  };
  const Tensor two = constant({2}), nothing = constant({0, 0});
  CHECK_ERROR(ShapeError, "must divide the padded shape [2, 3]",
              blocks("SpaceToBatchND", two, nothing));
  CHECK_ERROR(ValueError, "must be positive", blocks("SpaceToBatchND", constant({0}), nothing));
  CHECK_ERROR(ShapeError, "two crops for each", blocks("BatchToSpaceND", two, two));
  CHECK_ERROR(ShapeError, "must divide the batch",
              blocks("BatchToSpaceND", constant({3}), nothing));
  CHECK_ERROR(ShapeError, "cannot crop 4 and 3", blocks("BatchToSpaceND", two, constant({4, 3})));

  CHECK_ERROR(ShapeError, "expected shape [-1], got [2, 3]",
              run_node("EnsureShape", {ones({2, 3})}, attr("shape", "shape { dim { size: -1 } }")));
  CHECK_VALUES(run_node("EnsureShape", {ones({1})}, attr("shape", "shape { unknown_rank: true }")),
               {1});
}

TEST_CASE("Softsign's slope keeps its digits far from 0") {
  const Tensor x = constant(-9999.0F);
  GradientTape tape;
  tape.watch(x);
  CHECK_TENSOR(1e8 * tape.gradient(run_node("Softsign", {x}), x), constant(1.0F), 1e-6);
}

TEST_CASE("a graph that works out its own shapes is one program, and maps with no loop") {
  const Function f = function_of(
      node("shapes", "ShapeN", {"x", "x"}) + literal("flat", "dtype: DT_INT32 int_val: -1") +
      node("line", "Reshape", {"x", "flat"}) + node("bent", "Selu", {"line"}) +
      node("y", "Reshape", {"bent", "shapes:1"}));
  const Tensor rows = reshape(range(12.0F) - 5, {2, 3, 2});
  const auto compiled = compile(f, {true});
  for (const int row : {0, 1}) CHECK_TENSOR(compiled(rows[row]), f(rows[row]), 1e-6);
  VmapOptions options;
  options.strict = true;
  CHECK_TENSOR(vmap(f, options)(rows), f(rows), 1e-6);

  // The same ops, called outside a graph.
  const Function line = [](const Tensor& x) {
    return reshape(x, {call("Size", {x})[0].item<int>(), call("Rank", {x})[0].item<int>() - 1});
  };
  CHECK_TENSOR(vmap(line, options)(rows), reshape(rows, {2, 6, 1}));
}

TEST_CASE("a graph's checks and found lengths hold for each call of a program") {
  const Function checked =
      function_of(node("check", "CheckNumerics", {"x"}, attr("message", "s: 'loss'")) +
                  node("y", "Neg", {"x", "^check"}));
  const auto compiled = compile(checked);
  const Tensor good = ones({2}), bad = constant({1.0F, NAN});
  CHECK_VALUES(compiled(good), {-1, -1});
  CHECK_ERROR(ValueError, "'loss': expected finite numbers, got NaN", compiled(bad));
  CHECK_ERROR(ValueError, "got an infinity", vmap(checked)(stack({good, good / 0})));

  const auto found = compile(function_of(node("at", "Where", {"x"}) + node("y", "Shape", {"at"})));
  CHECK_VALUES(found(constant({1.0F, 0.0F, 2.0F})), {2, 1});
  CHECK_VALUES(found(constant({0.0F, 0.0F, 2.0F})), {1, 1});
}

}  // namespace
}  // namespace xtape::testing
