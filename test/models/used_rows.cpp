// Steps that touch only the rows of a table that were looked up.
#include "support/shorthands.hpp"
#include "xtape/compile.hpp"
#include "xtape/nn.hpp"

using namespace xtape;

namespace {

using Loss = std::function<Tensor(const Variable& table, const Tensor& ids)>;

constexpr optim::AdamOptions lazy = {0.1, 0.9, 0.999, 1e-8, 0, true};

Tensor looked_up_twice(const Variable& table, const Tensor& ids) {
  gather(table, ids + 1);  // which the loss does not depend on
  return reduce_sum(sin(gather(table, ids))) + reduce_sum(square(gather(table, ids[0])));
}

Tensor tied(const Variable& table, const Tensor& ids) {
  return looked_up_twice(table, ids) + reduce_sum(table(Slice{10, 12}));
}

Tensor by_columns(const Variable& table, const Tensor& ids) {
  return reduce_sum(square(gather(table, ids % 3, 1)));
}

template <class Optimizer, class Options>
void check_minimize_against_apply(const Options& options, const Loss& loss_of, DType dtype) {
  const Tensor start = cast(random::normal({30, 3}), dtype);
  const Variable whole(start), rows(start), compiled(start), frozen(start, {"frozen", false});
  Optimizer of_whole({whole}, options), of_rows({frozen, rows}, options),
      of_compiled({compiled}, options);
  const auto minimize = [&](Optimizer& optimizer, const Variable& table, const Tensor& ids) {
    GradientTape tape;
    Tensor loss = loss_of(table, ids);
    optimizer.minimize(tape, loss);
    return loss;
  };
  const auto step =
      compile([&](const Tensor& ids) { return minimize(of_compiled, compiled, ids); }, {true});
  for (const Tensor& ids :
       {constant({{4, 7}, {4, 0}}), constant({{28, 7}, {1, 2}}), constant({{4, 4}, {4, 4}})}) {
    const Tensor snapshot = rows, copy = snapshot * 1;
    minimize(of_rows, rows, ids);
    step(ids);
    GradientTape tape;
    of_whole.apply({tape.gradient(loss_of(whole, ids), whole)});
    const double tolerance = dtype == bfloat16 ? 0.03 : 1e-5;
    CHECK_TENSOR(rows, whole, tolerance);
    CHECK_TENSOR(compiled, whole, tolerance);
    CHECK_TENSOR(snapshot, copy);
  }
}

}  // namespace

TEST_CASE("a step by rows is the step by the whole gradient") {
  random::set_seed(5);
  for (const Loss& loss : {Loss(looked_up_twice), Loss(tied), Loss(by_columns)}) {
    for (const DType dtype : {float32, float64, bfloat16}) {
      check_minimize_against_apply<optim::SGD>(optim::SGDOptions{0.1}, loss, dtype);
      check_minimize_against_apply<optim::SGD>(optim::SGDOptions{0.1, 0.9}, loss, dtype);
      check_minimize_against_apply<optim::Adam>(lazy, loss, dtype);
    }
  }
}

TEST_CASE("a lazy Adam leaves idle rows alone, and an eager one does not") {
  for (const bool is_lazy : {true, false}) {
    const Variable table(zeros({3, 1}, float64));
    optim::Adam optimizer({table}, {0.1, 0.9, 0.999, 0, 0, is_lazy});
    optimizer.apply({ones({3, 1}, float64)});
    GradientTape tape;
    optimizer.minimize(tape, gather(table, constant({1})));
    CHECK_VALUES(table[1], {-0.2}, 1e-12);
    CHECK(allclose(table[0], constant({-0.1}, float64)) == is_lazy);
  }
}

TEST_CASE("a step by rows takes no memory of the table's size") {
  const nn::Embedding table(100'000, 16);
  optim::SGD sgd(table.trainable_variables());
  optim::Adam adam(table.trainable_variables(), lazy);
  for (optim::Optimizer* optimizer : std::initializer_list<optim::Optimizer*>{&sgd, &adam}) {
    CHECK(testing::peak_of([&] {
            GradientTape tape;
            optimizer->minimize(tape, square(table(range(100))));
          }) < 100'000);
  }
}

TEST_CASE("a step by rows reports an unconnected table and a used tape") {
  const Variable table(ones({5, 2}), {"table"}), other(ones({2}));
  optim::SGD optimizer({table, other});
  GradientTape tape;
  gather(table, constant({1}));
  const Tensor loss = square(other);
  CHECK_ERROR(GradientError, "table", optimizer.minimize(tape, loss));
  CHECK_ERROR(GradientError, "used up", optimizer.minimize(tape, loss));
  CHECK_VALUES(other, {1, 1});
}
