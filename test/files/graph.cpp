// Loading and running GraphDefs.
#include "xtape/graph.hpp"
#include "support/shorthands.hpp"

#include "files/graph_text.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/registry.hpp"
#include "xtape/runtime.hpp"
#include "xtape/tape.hpp"

namespace xtape::testing {
namespace {

Bytes chain_of_negations(int length) {
  Bytes bytes = binary_node("n0", "Placeholder", binary_attr("dtype", number(6, 1)));
  for (int link = length; link > 0; --link) {
    bytes +=
        binary_node("n" + std::to_string(link), "Neg", field(3, "n" + std::to_string(link - 1)));
  }
  return bytes;
}

TEST_CASE("a graph runs from either form, and a tape differentiates through it") {
  for (const Bytes& bytes : {binary_graph(), text_graph(), "\xEF\xBB\xBF\r\n" + text_graph()}) {
    const Graph graph = load(bytes);
    const std::vector<Graph::Placeholder> inputs = graph.placeholders();
    REQUIRE(inputs.size() == 1);
    CHECK((inputs[0].name == "x" && inputs[0].dtype == float32 && !inputs[0].has_default));
    CHECK((inputs[0].shape == std::vector<std::int64_t>{-1, 3}));
    CHECK(graph.outputs() == Names{"y"});

    const Tensor x = constant({1, 2, 3}, float32, {1, 3});
    GradientTape tape;
    tape.watch(x);
    const Tensor y = graph.run({"y:0"}, {{"x", x}})[0];
    CHECK_TENSOR(y, constant({2.0F, -2.0F, -3.0F}));
    CHECK_VALUES(tape.gradient(y, x), {2, -1, -1});

    CHECK_ERROR(ValueError, "missing for the placeholder 'x'", graph.run({"y"}));
    CHECK_ERROR(ValueError, "fetch 'z' is not in", graph.run({"z"}));
    CHECK_ERROR(ValueError, "feed 'z' is not in", graph.run({"w"}, {{"z", x}}));
    CHECK_ERROR(ValueError, "no output 1", graph.run({"y:1"}, {{"x", x}}));
    CHECK_ERROR(ValueError, "fed twice", graph.run({"y"}, {{"x", x}, {"x:0", x}}));
    CHECK_ERROR(ShapeError, "[-1, 3], got [3]", graph.run({"y"}, {{"x", zeros({3})}}));
    CHECK_ERROR(TypeError, "float32, got int32", graph.run({"y"}, {{"x", zeros({1, 3}, int32)}}));
    CHECK_ERROR(ShapeError, "node 'y': squeeze", graph.run({"y"}, {{"x", zeros({2, 3})}}));
  }
}

TEST_CASE("only what the fetches need runs, and a feed cuts off what is above it") {
  const Graph graph =
      load(input("x") + input("text", "DT_STRING") + node("odd", "NoSuchOp", {"x"}) +
           literal("three", "dtype: DT_FLOAT float_val: 3") +
           node("scale", "PlaceholderWithDefault", {"three"}, attr("dtype", "type: DT_FLOAT")) +
           node("both", "IdentityN", {"odd", "scale"}) + node("y", "Mul", {"both", "both:1"}));
  CHECK_VALUES(graph.run({"y"}, {{"odd", constant(2.0F)}})[0], {6});
  const Tensors results =
      graph.run({"y", "scale", "y"}, {{"odd", constant(2.0F)}, {"scale", constant(5.0F)}});
  CHECK_VALUES(results[1], {5});
  CHECK_VALUES(results[2], {10});
  CHECK(graph.placeholders().size() == 2);
  CHECK(graph.placeholders()[1].has_default);
}

TEST_CASE("unsupported ops are named all at once, and a user's op can stand in") {
  const Graph graph = load(input("x") + node("a", "GraphTestShift", {"x"}, attr("by", "f: 0.5")) +
                           node("b", "Enter", {"a", "c"}) + node("c", "Enter", {"b", "s", "u"}) +
                           literal("s", "dtype: DT_STRING string_val: 'hi'") +
                           node("u", "Cast", {"x"}, attr("DstT", "type: DT_UINT16")));
  CHECK_ERROR(ValueError,
              "Cast of DT_UINT16 at 'u'; Const of DT_STRING at 's'; Enter at 'b', 'c'; "
              "GraphTestShift at 'a'",
              graph.run({"c"}));
  register_op("GraphTestShift", [](const Tensors& inputs, const Attrs& attrs) {
    return Tensors{constant(inputs[0].item<double>() + std::get<double>(attrs.at("by")))};
  });
  CHECK_VALUES(graph.run({"a"}, {{"x", constant(1.0F)}})[0], {1.5});
}

TEST_CASE("faults in the wiring are named") {
  const Graph loop =
      load(node("a", "Neg", {"b"}) + node("b", "Neg", {"a"}) + node("c", "Neg", {"a"}));
  CHECK_ERROR(ValueError, "cycle through 'b', 'a'", loop.run({"c"}));
  CHECK_ERROR(IoError, "node 'a': its input 'b'", load(node("a", "Neg", {"b"})));
  CHECK_ERROR(IoError, "two nodes are named 'x'", load(input("x") + input("x")));
  CHECK_ERROR(IoError, "no value", load(node("a", "Const")));
  CHECK_ERROR(IoError, "no dtype", load(node("a", "Placeholder")));
  CHECK_ERROR(IoError, "line 2, column 8: expected a field", load("\nnode { nmae: 'a' }"));
  CHECK_ERROR(IoError, "truncated", load("node { name: 'a"));
  CHECK_ERROR(IoError, "truncated", load(binary_graph().substr(0, 30)));
  CHECK_ERROR(IoError, "SavedModel", load(number(1, 1) + field(2, "meta")));
  CHECK_ERROR(IoError, "no nodes", load("# nothing"));
  std::string deep = "library ";
  for (int level = 0; level < 100000; ++level) deep += "{ a ";
  CHECK_ERROR(IoError, "nest deeper", load(deep));
}

TEST_CASE("constants of each kind") {
  CHECK_TENSOR(value_of("DT_INT8", 3, "int_val: [1, -2]"), constant({1, -2, -2}, int8));
  CHECK_TENSOR(value_of("DT_DOUBLE", 2, ""), zeros({2}, float64));
  CHECK_TENSOR(value_of("DT_HALF", 2, "half_val: 15872"), constant({1.5, 1.5}, float16));
  CHECK_TENSOR(value_of("DT_BOOL", 2, "bool_val: [true, false]"), constant({true, false}));
  CHECK_TENSOR(value_of("DT_UINT16", 2, "int_val: [65535, 1]"), constant({65535, 1}));
  CHECK_TENSOR(value_of("DT_FLOAT", 0, ""), zeros({0}));
  CHECK(value_of("DT_COMPLEX64", 1, "scomplex_val: [1, 2]").item<std::complex<float>>() ==
        std::complex<float>(1, 2));
  CHECK(value_of("DT_INT64", 1, "int64_val: -9223372036854775808").item<std::int64_t>() ==
        INT64_MIN);
  CHECK_ERROR(IoError, "2 values", value_of("DT_FLOAT", 1, "float_val: [1, 2]"));
  CHECK_ERROR(IoError, "not of its dtype", value_of("DT_FLOAT", 1, "int_val: 1"));
  CHECK_ERROR(IoError, "truncated", value_of("DT_FLOAT", 2, "tensor_content: 'abcd'"));
  CHECK_ERROR(IoError, "not fully known", value_of("DT_FLOAT", -1, ""));
  CHECK_ERROR(IoError, "limit", value_of("DT_FLOAT", 1'000'000'000'000, "float_val: 1"));
  CHECK_ERROR(IoError, "limit", value_of("DT_FLOAT", 100'000'000, "float_val: [1, 2]"));
}

TEST_CASE("Div truncates integers, and Assert stops a run") {
  const Graph graph =
      load(input("x", "DT_INT32") + literal("two", "dtype: DT_INT32 int_val: 2") +
           node("small", "Less", {"x", "two"}) + literal("why", "dtype: DT_STRING") +
           node("check", "Assert", {"small", "why"}) + node("y", "Div", {"x", "two", "^check"}));
  CHECK_TENSOR(graph.run({"y"}, {{"x", constant(-7)}})[0], constant(-3));
  CHECK_ERROR(ValueError, "node 'check': Assert", graph.run({"y"}, {{"x", constant(7)}}));
}

TEST_CASE("a node means what TensorFlow's kernel does") {
  for (const DType dtype : {float32, float64}) {
    CHECK_TENSOR(run_node("FloorDiv", {constant({1, -1}, dtype), constant(0.1, dtype)}),
                 constant({10, -10}, dtype));
  }
  CHECK_TENSOR(run_node("FloorDiv", {constant(-7), constant(2)}), constant(-4));
  CHECK_ERROR(TypeError, "RealDiv", run_node("RealDiv", {constant(1), constant(2)}));

  CHECK(run_node("Range", {constant(0.0), constant(2.1), constant(0.3)}).size() == 8);
  CHECK_VALUES(run_node("Range", {constant(1.0F), constant(0.0F), constant(-0.5F)}), {1, 0.5});

  const Tensor z = complex(constant({0.0F, 3.0F}), constant({4.0F, 0.0F}));
  CHECK_TENSOR(run_node("Cast", {z}, attr("DstT", "type: DT_BOOL")), constant({false, true}));
  CHECK_TENSOR(run_node("EuclideanNorm", {z, constant(0)}), constant(5, complex64));

  const Tensors logits_and_labels = {zeros({1, 2}), constant({2, 1}, float32, {1, 2})};
  CHECK_VALUES(run_node("SoftmaxCrossEntropyWithLogits", logits_and_labels, "", "y:1"),
               {-1.5, -0.5});
}

TEST_CASE("an attribute is obeyed or refused, never ignored") {
  const auto truncate = [](const Tensor& x, const std::string& dtype) {
    return run_node("Cast", {x}, attr("DstT", "type: " + dtype) + attr("Truncate", "b: true"));
  };
  CHECK_ERROR(ValueError, "Truncate", truncate(constant(0.1), "DT_FLOAT"));
  CHECK_ERROR(ValueError, "Truncate", truncate(constant(0.1F), "DT_BFLOAT16"));
  CHECK_TENSOR(truncate(constant(1.5F), "DT_DOUBLE"), constant(1.5));
  CHECK_TENSOR(truncate(constant(1.5F), "DT_INT32"), constant(1));

  const std::string lenient = attr("incompatible_shape_error", "b: false");
  CHECK_TENSOR(run_node("Equal", {ones({2}), ones({3})}, lenient), constant(false));
  CHECK_TENSOR(run_node("NotEqual", {ones({2}), ones({3})}, lenient), constant(true));
  CHECK_TENSOR(run_node("Equal", {ones({2}), ones({1})}, lenient), constant({true, true}));
  CHECK_ERROR(ShapeError, "node 'y'", run_node("Equal", {ones({2}), ones({3})}));

  for (const std::string value : {"b: true", "i: 2", "s: 'up'", "list { f: 0.5 }"}) {
    CHECK_ERROR(ValueError, "Neg with 'novel' at 'y'",
                run_node("Neg", {ones({1})}, attr("novel", value)));
  }
  for (const std::string value : {"b: false", "i: 0", "s: ''", "list {}", "type: DT_FLOAT"}) {
    CHECK_VALUES(run_node("Neg", {ones({1})}, attr("novel", value)), {-1});
  }
}

TEST_CASE("a chain of 100,000 nodes runs") {
  const Graph graph = load(chain_of_negations(100'000));
  CHECK_VALUES(graph.run({"n100000"}, {{"n0", constant(3.0F)}})[0], {3});
}

TEST_CASE("intermediates are freed after their last use") {
  const Graph graph = load(chain_of_negations(51));
  const Tensor x = ones({250'000});
  const std::int64_t peak = peak_of([&] {
    CHECK_VALUES(graph.run({"n51"}, {{"n0", x}})[0][0], {-1});
  });
  CHECK(peak < 3'000'000);
}

}  // namespace
}  // namespace xtape::testing
