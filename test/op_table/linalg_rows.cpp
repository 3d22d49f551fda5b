// Rows for einsum and linear algebra. A decomposition is checked by multiplying it out.
#include <algorithm>

#include "op_table/array_references.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/linalg.hpp"
#include "xtape/matmul.hpp"
#include "xtape/reduction.hpp"

namespace xtape::testing {
namespace {

using std::int64_t;

// Sums over every value of every letter.
Array summed(const std::vector<std::string>& terms, const std::string& output, const Arrays& in) {
  std::string letters;
  Position lengths;
  for (std::size_t i = 0; i < terms.size(); ++i) {
    for (std::size_t axis = 0; axis < terms[i].size(); ++axis) {
      if (letters.find(terms[i][axis]) == std::string::npos) {
        letters += terms[i][axis];
        lengths.push_back(1);
      }
      if (in[i].shape[axis] != 1) lengths[letters.find(terms[i][axis])] = in[i].shape[axis];
    }
  }
  const auto pick = [&](const std::string& term, const Position& values) {
    Position picked;
    for (const char letter : term) picked.push_back(values[letters.find(letter)]);
    return picked;
  };
  Array out(pick(output, lengths));
  for_each_position(lengths, [&](const Position& p) {
    Number product = 1;
    for (std::size_t i = 0; i < terms.size(); ++i) product *= in[i].broadcast_at(pick(terms[i], p));
    out.at(pick(output, p)) += product;
  });
  return out;
}

Reference contracted(const std::vector<std::string>& terms, const std::string& output) {
  return [=](const Arrays& in, DType /*unused*/) { return Arrays{summed(terms, output, in)}; };
}

OpCase einsum_row(const std::string& equation, std::vector<Input> inputs, Reference reference) {
  OpCase row{"Einsum", "einsum", "einsum", std::move(inputs), {{"equation", equation}}, {}};
  row.reference = std::move(reference);
  row.slack = 4;
  return row;
}

Array times(const Array& a, const Array& b) { return summed({"ij", "jk"}, "ik", {a, b}); }

// Conjugated too.
Array transposed(const Array& a) {
  return {{a.shape[1], a.shape[0]}, [&](const Position& p) {
            return std::conj(a.at({p[1], p[0]}));
          }};
}

Array banded(const Array& a, int64_t lower, int64_t upper) {
  return {a.shape, [&](const Position& p) {
            const int64_t above = p.back() - p[p.size() - 2];
            return -above <= lower && above <= upper ? a.at(p) : 0;
          }};
}

Array minor_of(const Array& a, int64_t row, int64_t column) {
  return {{a.shape[0] - 1, a.shape[1] - 1}, [&](const Position& p) {
            return a.at({p[0] + (p[0] >= row ? 1 : 0), p[1] + (p[1] >= column ? 1 : 0)});
          }};
}

// By Laplace's expansion.
Number determinant(const Array& a) {
  Number sum = a.shape[0] == 0 ? 1 : 0;
  for (int64_t j = 0; j < a.shape[0]; ++j) {
    sum += (j % 2 == 0 ? 1.0 : -1.0) * a.at({0, j}) * determinant(minor_of(a, 0, j));
  }
  return sum;
}

// By Cramer's rule.
Array inverse(const Array& a) {
  return {a.shape, [&](const Position& p) {
            const double sign = (p[0] + p[1]) % 2 == 0 ? 1 : -1;
            return sign * determinant(minor_of(a, p[1], p[0])) / determinant(a);
          }};
}

Array scalar(Number value) {
  return {{}, [=](const Position& /*unused*/) { return value; }};
}

Array unit_matrix(int64_t n) {
  return {{n, n}, [](const Position& p) { return p[0] == p[1] ? 1.0 : 0.0; }};
}

// By its Taylor series.
Array exponential(const Array& a) {
  Array term = unit_matrix(a.shape[0]);
  Array sum = term;
  for (int k = 1; k < 60; ++k) {
    term = times(term, a);
    for (std::size_t i = 0; i < sum.values.size(); ++i) sum.values[i] += term.values[i] /= k;
  }
  return sum;
}

Reference one(const std::function<Array(const Arrays&)>& f) {
  return [=](const Arrays& in, DType /*unused*/) { return Arrays{f(in)}; };
}

// Well conditioned, and its first pivot is not in its first row.
const Input regular{{3, 3}, 0, 0, none, {1, 3, -0.5, 2.5, 0.75, 1, -1, 0.5, 2}};
const Input triangular{{3, 3}, 0, 0, none, {2, 0.5, -1, 0.75, -1.5, 1, -1, 0.25, 3}};
const Input sides{{3, 2}};
// Seeded, so that a complex one has imaginary parts.
const Input seeded{{3, 3}, -3, 3};

OpCase triangular_row(bool lower, bool adjoint, const Input& matrix = triangular) {
  return {"MatrixTriangularSolve",
          "",
          "linalg.solve_triangular",
          {matrix, sides},
          {{"lower", lower}, {"adjoint", adjoint}},
          one([=](const Arrays& in) {
            const Array a = banded(in[0], lower ? 3 : 0, lower ? 0 : 3);
            return times(inverse(adjoint ? transposed(a) : a), in[1]);
          })};
}

Tensor gram(const Tensor& a) { return matmul(a, a, {true, false}); }
Tensor outer_gram(const Tensor& a) { return matmul(a, conj(a), {false, true}); }

// A decomposition gives back its input, from factors whose columns are orthonormal. Each check is
// scaled by the mean square of the input, so that it has derivatives to compare.
Reference rebuilt(int orthonormal_factors) {
  return [=](const Arrays& in, DType /*unused*/) {
    Arrays out(1 + orthonormal_factors, unit_matrix(std::min(in[0].shape[0], in[0].shape[1])));
    out[0] = in[0];
    const Array energy = summed({"ij", "ij"}, "", {in[0], in[0]});
    for (Array& part : out) {
      part = summed({"ij", ""}, "ij", {part, energy});
      for (Number& value : part.values) value /= static_cast<double>(in[0].values.size());
    }
    return out;
  };
}

OpCase qr_row(const Position& shape) {
  return {"Qr", "linalg.qr", "linalg.qr", {{shape}}, {}, rebuilt(1), [](const Tensors& in) {
            const Tensors parts = call("Qr", in);
            const Tensor scale = reduce_sum(square(parts[1])) / in[0].size();
            return Tensors{matmul(parts[0], linalg::band_part(parts[1], 0, -1)) * scale,
                           gram(parts[0]) * scale};
          }};
}

OpCase svd_row(const Position& shape) {
  return {"Svd", "linalg.svd", "linalg.svd", {{shape}}, {}, rebuilt(2), [](const Tensors& in) {
            const Tensors parts = call("Svd", in);
            const Tensor scale = reduce_sum(square(parts[0])) / in[0].size();
            return Tensors{matmul(parts[1] * parts[0], parts[2], {false, true}) * scale,
                           gram(parts[1]) * scale, gram(parts[2]) * scale};
          }};
}

// Makes the input symmetric and definite. A dtype that the op refuses goes to it as it is.
MultiFunction on_symmetric(const char* op, const std::function<Tensors(const Tensors&)>& finish) {
  return [=](const Tensors& in) {
    const std::vector<DType> taken = op_info(op).dtypes;
    const bool prepare = std::count(taken.begin(), taken.end(), in[0].dtype()) != 0;
    return finish(call(op, {prepare ? outer_gram(in[0]) : in[0]}));
  };
}

const Reference outer_gram_reference =
    one([](const Arrays& in) { return times(in[0], transposed(in[0])); });

OpCase cholesky_row(const Input& root) {
  return {"Cholesky",
          "linalg.cholesky",
          "linalg.cholesky",
          {root},
          {},
          outer_gram_reference,
          on_symmetric("Cholesky", [](const Tensors& l) {
            return Tensors{matmul(l[0], conj(linalg::band_part(l[0], -1, 0)), {false, true})};
          })};
}

// With a `run`, so that no row of the matrix is repeated: a singular one has no gradient.
OpCase slogdet_row(const Input& matrix) {
  return {"LogMatrixDeterminant",
          "linalg.slogdet",
          "linalg.slogdet",
          {matrix},
          {},
          [](const Arrays& in, DType /*unused*/) {
            const Number value = determinant(in[0]);
            return Arrays{scalar(value / std::abs(value)), scalar(std::log(std::abs(value)))};
          },
          [](const Tensors& in) { return call("LogMatrixDeterminant", in); }};
}

OpCase for_complex(OpCase row) {
  row.only = {complex64, complex128};
  row.slack = 4;
  return row;
}

Array left_inverse(const Array& a) {
  return times(inverse(times(transposed(a), a)), transposed(a));
}

// The pseudo-inverse of B C, where B has independent columns and C independent rows.
Array product_inverse(const Array& b, const Array& c) {
  return times(transposed(left_inverse(transposed(c))), left_inverse(b));
}

// Runs an op on the product of the first two inputs, which keeps its rank as they change.
MultiFunction on_product(const char* op) {
  return [=](Tensors in) {
    in[1] = matmul(in[0], in[1]);
    return call(op, Tensors(in.begin() + 1, in.end()));
  };
}

const Input tall_factor{{4, 2}, 0, 0, none, {1, 0.5, -1, 1, 0.25, 2, 1.5, -0.5}};
const Input wide_factor{{2, 3}, 0, 0, none, {1, -0.5, 0.25, 0.5, 1, -1}};

// The matrix whose diagonals above, on and below the main one are the rows of `diagonals`.
Array tridiagonal(const Array& diagonals) {
  const int64_t n = diagonals.shape[1];
  return {{n, n}, [&](const Position& p) {
            return std::abs(p[0] - p[1]) > 1 ? 0 : diagonals.at({1 + p[0] - p[1], p[0]});
          }};
}

// V diag(w) V^-1 gives back the input, and the vectors have length 1.
OpCase eig_row() {
  const Reference reference = [](const Arrays& in, DType /*unused*/) {
    return Arrays{
        in[0], summed({"ii", "j"}, "j", {in[0], Array({3}, [](const Position&) { return 1.0; })})};
  };
  return {"Eig", "linalg.eig", "linalg.eig", {seeded}, {}, reference, [](const Tensors& in) {
            const Tensors parts = call("Eig", in);
            const Tensor& v = parts[1];
            return Tensors{matmul(v * parts[0], linalg::inv(v)),
                           reduce_sum(v * conj(v), 0) * reduce_sum(parts[0])};
          }};
}

const Rows rows({
    einsum_row("ij,jk->ik", {{{2, 3}}, {{3, 4}}}, contracted({"ij", "jk"}, "ik")),
    einsum_row("bij, kjb", {{{2, 3, 2}}, {{3, 2, 2}}}, contracted({"bij", "kjb"}, "ik")),
    einsum_row("iji,j->ji", {{{2, 3, 2}}, {{3}}}, contracted({"iji", "j"}, "ji")),
    einsum_row("...i,...i->...", {{{2, 1, 3}}, {{4, 3}}}, contracted({"abi", "bi"}, "ab")),
    einsum_row("ij,jk,k->i", {{{2, 3}}, {{3, 2}}, {{2}}}, contracted({"ij", "jk", "k"}, "i")),
    einsum_row("ij->ij", {{{2, 3}}}, contracted({"ij"}, "ij")),
    {"MatrixTranspose",
     "matrix_transpose",
     "Tensor.mT",
     {{{2, 3, 4}}},
     {},
     contracted({"bij"}, "bji")},
    {"Trace", "trace", "trace", {{{2, 3, 3}}}, {}, contracted({"bii"}, "b")},
    {"MatrixDiagPart",
     "diagonal",
     "diagonal",
     {{{2, 3, 4}}},
     {},
     moved({2, 3},
           [](const Position& p) {
             return Position{p[0], p[1], p[1]};
           })},
    {"MatrixDiag",
     "diag",
     "diag_embed",
     {{{2, 3}}},
     {},
     computed({2, 3, 3},
              [](const Arrays& in, const Position& p) {
                return p[1] == p[2] ? in[0].at({p[0], p[1]}) : 0;
              })},
    {"MatrixBandPart",
     "tril, triu",
     "tril, triu",
     {{{2, 5, 4}}, indices({}, {1}), indices({}, {2})},
     {},
     one([](const Arrays& in) { return banded(in[0], 1, 2); })},
    cholesky_row(regular),
    {"CholeskySolve", "", "cholesky_solve", {triangular, sides}, {}, one([](const Arrays& in) {
       const Array l = banded(in[0], 3, 0);
       return times(inverse(times(l, transposed(l))), in[1]);
     })},
    triangular_row(true, false),
    triangular_row(true, true),
    triangular_row(false, false),
    triangular_row(false, true),
    {"MatrixSolve",
     "linalg.solve",
     "linalg.solve",
     {regular, {{2, 3, 2}}},
     {},
     one([](const Arrays& in) {
       return summed({"ij", "bjk"}, "bik", {inverse(in[0]), in[1]});
     })},
    {"MatrixSolve", "", "", {regular, {{3}}}, {{"adjoint", true}}, one([](const Arrays& in) {
       return summed({"ij", "j"}, "i", {inverse(transposed(in[0])), in[1]});
     })},
    {"MatrixSolveLs",
     "linalg.lstsq",
     "linalg.lstsq",
     {{{5, 2}}, {{5, 2}}},
     {},
     one([](const Arrays& in) {
       return times(inverse(times(transposed(in[0]), in[0])), times(transposed(in[0]), in[1]));
     })},
    {"MatrixSolveLs", "", "", {{{3, 6}}, sides}, {}, one([](const Arrays& in) {
       return times(transposed(in[0]), times(inverse(times(in[0], transposed(in[0]))), in[1]));
     })},
    {"MatrixInverse", "linalg.inv", "linalg.inv", {regular}, {}, one([](const Arrays& in) {
       return inverse(in[0]);
     })},
    {"MatrixInverse", "", "", {regular}, {{"adjoint", true}}, one([](const Arrays& in) {
       return inverse(transposed(in[0]));
     })},
    {"MatrixDeterminant", "linalg.det", "linalg.det", {{{4, 4}}}, {}, one([](const Arrays& in) {
       return scalar(determinant(in[0]));
     })},
    slogdet_row(regular),
    qr_row({4, 3}),
    qr_row({2, 4}),
    svd_row({4, 3}),
    svd_row({2, 4}),
    {"SelfAdjointEigV2",
     "linalg.eigh",
     "linalg.eigh",
     {triangular},
     {},
     outer_gram_reference,
     on_symmetric("SelfAdjointEigV2",
                  [](const Tensors& parts) {
                    return Tensors{matmul(parts[1] * parts[0], parts[1], {false, true})};
                  })},
    {"Pinv", "linalg.pinv", "linalg.pinv", {{{5, 2}}}, {}, one([](const Arrays& in) {
       return left_inverse(in[0]);
     })},
    {"Pinv", "", "", {{{2, 4}}}, {{"rcond", 1e-3}}, one([](const Arrays& in) {
       return transposed(left_inverse(transposed(in[0])));
     })},
    {"Pinv",
     "",
     "",
     {tall_factor, wide_factor},
     {},
     one([](const Arrays& in) { return product_inverse(in[0], in[1]); }),
     on_product("Pinv")},
    {"MinNormLstsq",
     "linalg.lstsq",
     "linalg.lstsq",
     {tall_factor, wide_factor, {{4, 2}}},
     {},
     one([](const Arrays& in) { return times(product_inverse(in[0], in[1]), in[2]); }),
     on_product("MinNormLstsq")},
    {"TridiagonalSolve",
     "",
     "",
     {{{3, 4}, -3, 3}, {{2, 4, 2}}},
     {},
     one([](const Arrays& in) {
       return summed({"ij", "bjk"}, "bik", {inverse(tridiagonal(in[0])), in[1]});
     }),
     {},
     4},
    eig_row(),
    for_complex(cholesky_row(seeded)),
    for_complex(slogdet_row(seeded)),
    for_complex(triangular_row(true, true, seeded)),
    for_complex(triangular_row(false, false, seeded)),
    for_complex({"MatrixSolve", "", "", {seeded, sides}, {}, one([](const Arrays& in) {
                   return times(inverse(in[0]), in[1]);
                 })}),
    for_complex(
        {"MatrixSolve", "", "", {seeded, sides}, {{"adjoint", true}}, one([](const Arrays& in) {
           return times(inverse(transposed(in[0])), in[1]);
         })}),
    for_complex({"MatrixInverse", "", "", {seeded}, {}, one([](const Arrays& in) {
                   return inverse(in[0]);
                 })}),
    for_complex({"MatrixInverse", "", "", {seeded}, {{"adjoint", true}}, one([](const Arrays& in) {
                   return inverse(transposed(in[0]));
                 })}),
    {"MatrixExponential", "", "linalg.matrix_exp", {regular}, {}, one([](const Arrays& in) {
       return exponential(in[0]);
     })},
});

}  // namespace
}  // namespace xtape::testing
