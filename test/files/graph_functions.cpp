// Calls into a GraphDef's library of functions.
#include "files/graph_text.hpp"
#include "support/shorthands.hpp"
#include "xtape/creation.hpp"
#include "xtape/registry.hpp"
#include "xtape/tape.hpp"

namespace xtape::testing {
namespace {

std::string step(const std::string& name, const std::string& op, const Names& inputs,
                 const std::string& attrs = "") {
  return "node_def" + node(name, op, inputs, attrs).substr(4);
}

// Its parameter is "x", and its results are "r0", "r1" and so on.
std::string function(const std::string& name, const std::string& body, const Names& sources) {
  std::string signature = "name: '" + name + "' is_stateful: true input_arg { name: 'x' }", results;
  for (std::size_t k = 0; k < sources.size(); ++k) {
    const std::string result = "'r" + std::to_string(k) + "'";
    signature += " output_arg { name: " + result + " type: DT_FLOAT }";
    results += " ret { key: " + result + " value: '" + sources[k] + "' }";
  }
  return "library { function { signature { " + signature + " } " + body + results + " } }\n";
}

std::string of(const std::string& name) { return attr("f", "func { name: '" + name + "' }"); }

Graph calling(const std::string& name, const std::string& library) {
  return load(input("x") + node("y", "PartitionedCall", {"x"}, of(name)) + library);
}

// Each calls the one before it `width` times.
std::string tower(int height, int width) {
  std::string library = function("f0", "", {"x"});
  for (int level = 1; level <= height; ++level) {
    std::string body;
    for (int k = 0; k < width; ++k) {
      body += step("c" + std::to_string(k), "f" + std::to_string(level - 1), {"x"});
    }
    library += function("f" + std::to_string(level), body, {"c0:r0:0"});
  }
  return library;
}

TEST_CASE("functions call each other, pick outputs by name, and are differentiated") {
  const Graph graph =
      calling("outer", function("inner", step("square", "Mul", {"x", "x"}), {"x", "square:z:0"}) +
                           function("outer",
                                    step("a", "StatefulPartitionedCall", {"x"}, of("inner")) +
                                        step("b", "inner", {"a:output:1"}) +
                                        step("top", "TopK", {"b:r1:0"}, attr("k", "i: 1")),
                                    {"top:values:0", "top:indices:0"}));
  CHECK(graph.outputs() == Names{"y"});
  const Tensor x = constant({1.0F, -2.0F});
  GradientTape tape;
  tape.watch(x);
  const Tensors results = graph.run({"y", "y:1"}, {{"x", x}});
  CHECK_VALUES(results[0], {16});
  CHECK_VALUES(results[1], {1});
  CHECK_VALUES(tape.gradient(results[0], x), {0, -32});
}

TEST_CASE("a function's assertions run, though no result needs them") {
  const Graph graph =
      calling("f", function("f",
                            step("b", "Cast", {"x"}, attr("DstT", "type: DT_BOOL")) +
                                step("check", "Assert", {"b:y:0"}) +
                                "control_ret { key: 'k' value: 'check' }",
                            {"x"}));
  CHECK_VALUES(graph.run({"y"}, {{"x", constant(2.0F)}})[0], {2});
  CHECK_ERROR(ValueError, "node 'y/check': Assert", graph.run({"y"}, {{"x", constant(0.0F)}}));
}

TEST_CASE("a call that cannot run is named, and the rest of its graph still runs") {
  const TensorMap feeds = {{"x", ones({1})}};
  const auto run = [&](const std::string& library) {
    const Graph graph = calling("f", library);
    CHECK_VALUES(graph.run({"x"}, feeds)[0], {1});
    graph.run({"y"}, feeds);
  };
  CHECK_ERROR(ValueError, "of the missing function 'f' at 'y'", run(""));
  CHECK_ERROR(ValueError, "of the recursive function 'f' at 'y/again'",
              run(function("f", step("again", "f", {"x"}), {"again:r0:0"})));
  CHECK_ERROR(ValueError, "Enter at 'y/e'",
              run(function("f", step("e", "Enter", {"x"}), {"e:output:0"})));
  CHECK_ERROR(ValueError, "LeakyRelu with 'alpha'",
              run(function("f", step("e", "LeakyRelu", {"x"}, attr("alpha", "placeholder: 'a'")),
                           {"e:activations:0"})));
  CHECK_ERROR(
      ValueError, "a function of lists",
      run("library { function { signature { name: 'f' input_arg { number_attr: 'N' } } } }"));

  register_op("GraphTestPair", [](const Tensors& inputs, const Attrs& /*attrs*/) {
    return Tensors{inputs[0], zeros({1})};
  });
  CHECK_ERROR(ValueError, "one output inside a function",
              run(function("f", step("pair", "GraphTestPair", {"x"}), {"pair:second:0"})));
}

TEST_CASE("a malformed or boundless library is refused") {
  CHECK_ERROR(IoError, "function 'f': nothing gives its result 'r0'",
              calling("f", function("f", "", {"a:y:0"})));
  CHECK_ERROR(IoError, "node 'y/a': its input 'b'",
              calling("f", function("f", step("a", "Neg", {"b"}), {"a:y:0"})));
  CHECK_ERROR(IoError, "node 'y' gives it 2",
              load(input("x") + node("y", "f", {"x", "x"}) + function("f", "", {"x"})));
  CHECK_VALUES(calling("f99", tower(99, 1)).run({"y"}, {{"x", ones({1})}})[0], {1});
  CHECK_ERROR(IoError, "nest deeper", calling("f100", tower(100, 1)));
  CHECK_ERROR(IoError, "pass the limit", calling("f90", tower(90, 2)));
}

}  // namespace
}  // namespace xtape::testing
