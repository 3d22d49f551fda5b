/// \file
/// Data-parallel training over MPI. Link `xtape::mpi`, and start with `mpirun -n 2 program`.
///
/// All but `run` belong inside `run`, on its thread. Every rank must make the same calls of
/// `broadcast`, `average` and `barrier` in the same order, on the same dtypes and shapes.
#pragma once

#include <functional>

#include "xtape/tensor.hpp"
#include "xtape/variable.hpp"

namespace xtape::detail {
/// All that libxtape_mpi needs beyond the public API: it keeps a compiled function from skipping a
/// call.
XTAPE_API void untraceable(const char* why);
}  // namespace xtape::detail

namespace xtape::mpi {

/// Starts MPI, runs `program` on this rank, stops MPI and returns 0, for `main` to return. If
/// `program` throws, its message is printed and the whole job ends with status 1. The ranks on one
/// host share its cores, unless `XTAPE_NUM_THREADS` is set.
XTAPE_API int run(const std::function<void()>& program);

/// This process's number, from 0.
XTAPE_API int rank();

/// How many processes there are. It is 1 without `mpirun`.
XTAPE_API int size();

/// Waits until every rank has come here.
XTAPE_API void barrier();

/// Gives every rank's variables the values that they have on rank `root`.
XTAPE_API void broadcast(const Variables& variables, int root = 0);

/// This rank's rows of `batch`. The shares are in rank order, and differ by at most one row.
XTAPE_API Tensor shard(const Tensor& batch);

/// The mean of each float or complex tensor over the ranks, sent in a few large buckets. Undefined
/// tensors stay so, and no gradient flows through it. Where shards differ in size, pass this rank's
/// number of rows as `weight`; a rank of weight 0 is ignored.
XTAPE_API Tensors average(const Tensors& tensors, double weight = 1);

}  // namespace xtape::mpi
