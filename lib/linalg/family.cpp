#include "ops/families.hpp"

namespace xtape::detail {

void list_einsum_ops(OpList& ops);
void list_diagonal_ops(OpList& ops);
void list_cholesky_ops(OpList& ops);
void list_solve_ops(OpList& ops);
void list_determinant_ops(OpList& ops);
void list_orthogonal_ops(OpList& ops);
void list_pseudo_inverse_ops(OpList& ops);
void list_tridiagonal_ops(OpList& ops);
void list_eig_ops(OpList& ops);
void list_expm_ops(OpList& ops);

void list_linalg_ops(OpList& ops) {
  list_einsum_ops(ops);
  list_diagonal_ops(ops);
  list_cholesky_ops(ops);
  list_solve_ops(ops);
  list_determinant_ops(ops);
  list_orthogonal_ops(ops);
  list_pseudo_inverse_ops(ops);
  list_tridiagonal_ops(ops);
  list_eig_ops(ops);
  list_expm_ops(ops);
}

}  // namespace xtape::detail
