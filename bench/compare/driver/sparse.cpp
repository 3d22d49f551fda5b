// Sparse products, Jacobians and solves.
#include "driver/rows.hpp"

namespace bench {
namespace {

// A product's inputs are the values of each row, their columns, and the vector.
std::vector<Row> product_rows() {
  std::vector<Row> rows;
  const auto add = [&](std::int64_t size, std::int64_t each, std::int64_t band) {
    const Input offsets{{size, each}, 0, static_cast<double>(band), Fill::indices};
    const Task task{"sparse_matvec", {{{size, each}}, offsets, {{size}}}};
    const std::string name = "times a vector, " + std::to_string(size) + " rows of " +
                             std::to_string(each) + (band < size ? " in a band" : "");
    rows.push_back({name + ", float32", task, 1});
    rows.push_back({name + ", float64", task, 1});
    rows.back().task.float64 = true;
  };
  add(1000, 5, 1000);
  add(90000, 5, 600);
  add(100000, 10, 100000);
  add(10000, 100, 10000);
  return rows;
}

std::vector<Row> derivative_rows() {
  std::vector<Row> rows;
  const auto add = [&](const std::string& name, const char* work, const char* baseline,
                       std::int64_t side, double most) {
    const std::vector<Input> grid = {{{side, side}, 1, 2}};
    rows.push_back({name + " " + text_of({side, side}), {work, grid, true}, most});
    rows.back().baseline = Task{baseline, grid, true};
    rows.back().same_values = false;
  };
  for (const std::int64_t side : {300, 950}) {
    add("Jacobian, beside the residual,", "sparse_jacobian", "sparse_residual", side, 20);
    add("first Jacobian, beside the residual,", "sparse_pattern", "sparse_residual", side, 0);
  }
  add("gradient, beside Cholesky's solve,", "sparse_cholesky_gradient", "sparse_cholesky", 300,
      1.5);
  add("gradient, beside LU's solve,", "sparse_lu_gradient", "sparse_lu", 300, 1.5);
  return rows;
}

}  // namespace

std::vector<Group> sparse_groups() {
  return {{"sparse-products", "Sparse products", product_rows()},
          {"sparse-derivatives", "Derivatives of a five-point residual", derivative_rows()}};
}

}  // namespace bench
