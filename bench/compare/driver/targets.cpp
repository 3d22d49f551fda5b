// The main table, its variants and the other targets.
#include <algorithm>
#include <cmath>

#include "driver/rows.hpp"

namespace bench {
namespace {

using std::int64_t;
using std::to_string;

struct Sizes {
  int64_t tiny, cached, large;
  Dims matrix, products;
  int64_t small_batch, small_units;
  int64_t batch;
  Dims units;
  int64_t images;
  Dims filters;
  Dims sequences;  // batch, positions, width
};

Sizes round_sizes() {
  return {4,   16384,      1048576, {1024, 1024}, {16, 64, 256, 1024}, 16, 32,
          128, {256, 128}, 64,      {16, 32},     {16, 64, 128}};
}

Sizes odd_sizes() {
  return {7,   16001,      1000003, {3001, 333}, {15, 67, 251, 1001}, 15, 30,
          100, {250, 100}, 61,      {20, 36},    {15, 61, 100}};
}

Sizes tenfold_sizes() {
  return {40,   163840,     10485760, {3238, 3238}, {51, 202, 810, 3238}, 160, 32,
          1280, {256, 128}, 640,      {16, 32},     {160, 64, 128}};
}

Input indices(const Dims& shape, int64_t limit) {
  return {shape, 0, static_cast<double>(limit), Fill::indices};
}

// These ranges keep the chain's gradient clear of denormals.
Task chain(const char* work, int64_t size) {
  return {work, {{{size}, -0.05, 0.05}, {{size}, 0.8, 1}}};
}

// An Adam step, built up layer by layer.
struct Network {
  Network(const char* work, const Input& batch, const Input& targets)
      : task{work, {batch, targets}} {
    task.calls_before_check = 2;
  }

  // A kernel and its bias, applied at so many places. The first layer needs no input gradient.
  void add_layer(const Dims& kernel, int64_t places) {
    const auto weights = static_cast<double>(Input{kernel}.size());
    const double limit = std::sqrt(3 * static_cast<double>(kernel.back()) / weights);
    cost.flops += (task.inputs.size() == 2 ? 4 : 6) * weights * static_cast<double>(places);
    task.inputs.push_back({kernel, -limit, limit});
    task.inputs.push_back({{kernel.back()}, -0.1, 0.1});
  }

  void add_layer_norm(int64_t width) {
    task.inputs.push_back({{width}, 0.9, 1.1});
    task.inputs.push_back({{width}, -0.1, 0.1});
  }

  Task task;
  Cost cost;
};

Row mlp_row(const Dims& widths, int64_t batch, double target) {
  Network network("mlp", {{batch, widths.front()}}, indices({batch}, widths.back()));
  for (std::size_t i = 1; i < widths.size(); ++i) {
    network.add_layer({widths[i - 1], widths[i]}, batch);
  }
  std::string name = text_of(widths);
  std::replace(name.begin(), name.end(), 'x', '-');
  return {"Adam step, mlp " + name + ", batch " + to_string(batch), network.task, target,
          network.cost};
}

Row cnn_row(const Sizes& sizes) {
  const int64_t batch = sizes.images, first = sizes.filters[0], second = sizes.filters[1];
  Network network("cnn", {{batch, 28, 28, 1}}, indices({batch}, 10));
  network.add_layer({3, 3, 1, first}, batch * 28 * 28);
  network.add_layer({3, 3, first, second}, batch * 14 * 14);
  network.add_layer({second * 7 * 7, 10}, batch);
  return {"Adam step, cnn " + to_string(first) + "-" + to_string(second) + ", batch " +
              to_string(batch),
          network.task, 2.5, network.cost};
}

Row transformer_row(const Sizes& sizes) {
  const Dims& shape = sizes.sequences;
  const int64_t tokens = shape[0] * shape[1], width = shape[2];
  Network network("transformer", {shape}, {shape});
  network.add_layer_norm(width);
  for (int projection = 0; projection < 4; ++projection) network.add_layer({width, width}, tokens);
  network.add_layer_norm(width);
  network.add_layer({width, 4 * width}, tokens);
  network.add_layer({4 * width, width}, tokens);
  // Attention is two products forward and four backward, each of them half masked.
  network.cost.flops += 6 * static_cast<double>(tokens * shape[1] * width);
  return {"Adam step, transformer " + text_of(shape), network.task, 1.25, network.cost};
}

std::vector<Row> training_rows(const Sizes& sizes) {
  return {mlp_row({8, sizes.small_units, sizes.small_units, 4}, sizes.small_batch, 20),
          mlp_row({784, sizes.units[0], sizes.units[1], 10}, sizes.batch, 1.4), cnn_row(sizes),
          transformer_row(sizes)};
}

Row product_row(const std::string& work, const Dims& a, const Dims& b, double target) {
  const bool transpose_b = work == "matmul_transpose_b";
  const int64_t columns = b.size() == 1 ? 1 : b[b.size() - (transpose_b ? 2 : 1)];
  return {work + " " + text_of(a) + " by " + text_of(b),
          {work, {{a}, {b}}},
          target,
          {2 * static_cast<double>(Input{a}.size() * columns)}};
}

std::vector<Row> small_rows(const Sizes& sizes) {
  const Input tiny{{sizes.tiny}};
  return {{"add " + to_string(sizes.tiny), {"add", {tiny, tiny}}, 25},
          {"tanh chain and backward " + to_string(sizes.tiny), chain("chain_gradient", sizes.tiny),
           50}};
}

void add_elementwise_rows(const Sizes& sizes, std::vector<Row>& rows) {
  for (const std::string work : {"exp", "log", "tanh", "sigmoid", "erf"}) {
    for (const int64_t size : {sizes.cached, sizes.large}) {
      const Input x{{size}, work == "log" ? 0.01 : -4, 4};
      Row& row = rows.emplace_back(Row{work + " " + to_string(size), {work, {x}}, 1.5});
      row.mean_target = 2.5;
      row.in_cycles = true;
    }
  }
  for (const int64_t size : {sizes.cached, sizes.large}) {
    const Input x{{size}};
    rows.push_back({"add " + to_string(size), {"add", {x, x}}, 0.95, {0, 2, 1}});
    rows.push_back({"sum " + to_string(size), {"reduce_sum_all", {x}}, 0.95, {0, 1, 0}});
  }
}

void add_matrix_rows(const Sizes& sizes, std::vector<Row>& rows) {
  const Input x{sizes.matrix}, row{{sizes.matrix[1]}}, column{{sizes.matrix[0], 1}};
  const Cost reads{0, 1, 0}, copies{0, 1, 1};
  const std::string size = " " + text_of(sizes.matrix);
  rows.push_back({"add a row" + size, {"add", {x, row}}, 0.95, copies});
  rows.push_back({"add a column" + size, {"add", {x, column}}, 0.95, copies});
  rows.push_back({"sum of columns" + size, {"reduce_sum_columns", {x}}, 0.95, reads});
  rows.push_back({"sum of rows" + size, {"reduce_sum", {x}}, 0.95, reads});
  rows.push_back({"max of rows" + size, {"reduce_max", {x}}, 0.95, reads});
  rows.push_back({"transposed copy" + size, {"contiguous", {x}}, 1.5, copies});
  rows.push_back({"softmax of rows" + size, {"softmax", {x}}, 2, copies});

  constexpr double targets[] = {5, 1.3, 1, 0.95};
  for (std::size_t i = 0; i < sizes.products.size(); ++i) {
    const Dims square(2, sizes.products[i]);
    Row& product = rows.emplace_back(product_row("matmul", square, square, targets[i]));
    product.name = "matmul " + to_string(square[0]);
    product.peak_target = i == 0 ? 0 : 0.88;
  }
}

std::vector<Row> table_rows(const Sizes& sizes) {
  std::vector<Row> rows = small_rows(sizes);
  add_elementwise_rows(sizes, rows);
  add_matrix_rows(sizes, rows);
  for (const Row& row : training_rows(sizes)) rows.push_back(row);
  return rows;
}

// The main table under other conditions, where each row keeps four fifths of its target.
std::vector<Row> variant_rows(const Sizes& sizes, bool float64, int threads) {
  std::vector<Row> rows = table_rows(sizes);
  for (Row& row : rows) {
    row.task.float64 = float64;
    row.task.threads = threads;
    row.target *= 0.8;
    row.mean_target *= 0.8;
  }
  return rows;
}

std::vector<Row> tenfold_rows() {
  std::vector<Row> rows = variant_rows(tenfold_sizes(), false, 1);
  for (Row& row : rows) {
    row.target = std::min(row.target, 0.95);
    row.mean_target = std::min(row.mean_target, 0.95);
  }
  return rows;
}

// A twentieth is allowed for the noise of the measurement.
std::vector<Row> idle_thread_rows() {
  std::vector<Row> rows = small_rows(round_sizes());
  rows.push_back(product_row("matmul", {16, 16}, {16, 16}, 0));
  rows.push_back(training_rows(round_sizes()).front());
  for (Row& row : rows) {
    row.baseline = row.task;
    row.task.threads = 2;
    row.target = 1.05;
    row.cost = {};
  }
  return rows;
}

// The same twentieth is allowed here.
std::vector<Row> compiled_rows() {
  const std::string tiny_network = training_rows(round_sizes()).front().name;
  std::vector<Row> rows;
  for (const Row& eager : table_rows(round_sizes())) {
    const double limit = eager.name == tiny_network ? 1 / 1.5 : 1.05;
    Row& row = rows.emplace_back(Row{eager.name, eager.task, limit, {}, eager.task});
    row.task.compiled = true;
  }
  return rows;
}

std::vector<Row> product_rows() {
  return {product_row("matmul", {4096, 16}, {16, 16}, 1),
          product_row("matmul", {16, 4096}, {4096, 16}, 1),
          product_row("matmul", {1024, 8}, {8, 1024}, 1),
          product_row("matmul", {1024, 1024}, {1024, 4}, 1),
          product_row("matmul", {4, 1024}, {1024, 1024}, 1),
          product_row("matmul", {3001, 333}, {333, 10}, 1),
          product_row("matmul_transpose_a", {512, 512}, {512, 512}, 1),
          product_row("matmul_transpose_b", {512, 512}, {512, 512}, 1),
          product_row("matmul_transpose_a", {128, 784}, {128, 256}, 1),
          product_row("matmul_transpose_b", {64, 64}, {64, 64}, 1),
          product_row("matmul", {64, 64}, {64}, 1),
          product_row("matmul", {1024, 1024}, {1024}, 1),
          product_row("matmul", {1024}, {1024, 1024}, 1),
          product_row("matmul_transpose_a", {3001, 333}, {3001, 1}, 1),
          product_row("matmul", {16384}, {16384}, 1),
          product_row("matmul", {10000, 3, 3}, {10000, 3, 3}, 1),
          product_row("matmul", {1000, 6, 6}, {1000, 6, 6}, 1),
          product_row("matmul", {1000, 16, 16}, {1000, 16, 16}, 1),
          product_row("matmul", {64, 64, 32}, {64, 32, 64}, 1)};
}

std::vector<Row> tuned_peer_rows() {
  std::vector<Row> rows = training_rows(round_sizes());
  for (Row& row : rows) {
    row.task.tuned_peer = true;
    row.target = 0;
  }
  return rows;
}

std::vector<Row> memory_rows() {
  std::vector<Row> rows = {cnn_row(round_sizes()), transformer_row(round_sizes())};
  for (Row& row : rows) {
    row.memory = true;
    row.target = 1;
  }
  return rows;
}

std::vector<Row> linalg_rows() {
  std::vector<Row> rows;
  const auto add = [&](const Dims& shape, double target) {
    const Input matrix{shape, 0, 0, Fill::positive_definite};
    Input column{shape};
    column.shape.back() = 1;
    rows.push_back({"solve " + text_of(shape), {"solve", {matrix, column}}, target});
    rows.push_back({"cholesky " + text_of(shape), {"cholesky", {matrix}}, target});
  };
  add({6, 6}, 5);
  add({1000, 6, 6}, 1.5);
  add({512, 512}, 0.8);
  for (Row& row : rows) row.task.float64 = row.task.backward = true;
  return rows;
}

std::vector<Row> orthogonal_rows() {
  std::vector<Row> rows;
  for (const bool float64 : {false, true}) {
    for (const int64_t n : {128, 512}) {
      const Input square{{n, n}}, tall{{2 * n, n}}, column{{2 * n, 1}};
      for (const Task& task :
           {Task{"qr", {square}, float64}, Task{"eigh", {square}, float64},
            Task{"svd", {square}, float64}, Task{"lstsq", {tall, column}, float64}}) {
        const std::string size = text_of(task.inputs[0].shape);
        rows.push_back({task.work + " " + size + (float64 ? " float64" : " float32"), task, 0.8});
        rows.back().same_values = task.work != "qr";  // whose rows may differ in sign
      }
    }
  }
  return rows;
}

std::vector<Row> jacobian_rows() {
  const Task task{"quadrotor_jacobians", {{{12}}, {{4}}}, /*float64=*/true};
  return {{"both Jacobians, 12 states and 4 inputs", task, 10}};
}

std::vector<Row> overhead_rows() {
  std::vector<Row> rows;
  for (const auto& [size, limit] : {std::pair(4, 8.0), std::pair(16384, 4.0)}) {
    const std::string over = " over the tanh chain itself " + to_string(size);
    rows.push_back({"jvp" + over, chain("chain_tangent", size), limit, {}, chain("chain", size)});
    rows.push_back(
        {"gradient" + over, chain("chain_gradient", size), limit, {}, chain("chain", size)});
  }
  const auto loop = [](int64_t size) { return Task{"index_loop_gradient", {{{size}}}}; };
  rows.push_back(
      {"gradient of a loop on x[i], 200000 over 20000", loop(200000), 15, {}, loop(20000)});
  const std::vector<Input> operands = {{{2000, 2000}}, {{2000, 2000}}, {{2000}}};
  rows.push_back({"einsum ij,jk,k->i over three matrix-vector products",
                  {"einsum_chain", operands},
                  1,
                  {},
                  Task{"three_products", operands}});
  const std::vector<Input> network = transformer_row(round_sizes()).task.inputs;
  rows.push_back({"hvp of the transformer's loss over its gradient",
                  {"transformer_hvp", network},
                  3,
                  {},
                  Task{"transformer_gradient", network}});
  return rows;
}

}  // namespace

std::string text_of(const Dims& dims) {
  std::string text;
  for (const int64_t dim : dims) text += (text.empty() ? "" : "x") + to_string(dim);
  return text;
}

std::vector<Group> target_groups() {
  return {{"table", "float32 on one thread", table_rows(round_sizes())},
          {"odd", "Sizes that are not round", variant_rows(odd_sizes(), false, 1)},
          {"float64", "float64", variant_rows(round_sizes(), true, 1)},
          {"threads", "Two threads on both sides", variant_rows(round_sizes(), false, 2)},
          {"idle", "Small work on two threads, beside one", idle_thread_rows()},
          {"compiled", "The main table under `compile`, beside itself eager", compiled_rows()},
          {"tenfold", "Ten times the elements or the batch", tenfold_rows()},
          {"products", "Skinny, transposed, matrix-vector and batched products", product_rows()},
          {"tuned", "libtorch channels-last, with its private fused Adam", tuned_peer_rows()},
          {"memory", "Peak memory of tensors", memory_rows()},
          {"linalg", "Decompositions with the backward pass, in float64", linalg_rows()},
          {"orthogonal", "Orthogonal decompositions", orthogonal_rows()},
          {"jacobians", "Jacobians of a quadrotor's step, in float64", jacobian_rows()},
          {"overhead", "Costs beside xtape's own", overhead_rows()}};
}

}  // namespace bench
