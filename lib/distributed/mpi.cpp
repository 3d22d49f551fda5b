// A library of its own, so it is written on xtape's public API and `untraceable`.
#include "xtape/mpi.hpp"

#include <mpi.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/runtime.hpp"
#include "xtape/tape.hpp"

namespace xtape::mpi {
namespace {

// Large enough that a message's latency is lost in its length, small enough to copy.
constexpr std::int64_t bucket_bytes = 16 << 20;
// MPI counts in an int.
constexpr std::int64_t longest_message = 1 << 30;

// Our own communicator, so that the program's messages never meet ours. It is null outside `run`.
thread_local MPI_Comm job = MPI_COMM_NULL;

int ask(const char* function, int (*question)(MPI_Comm, int*)) {
  if (job == MPI_COMM_NULL) {
    throw ValueError(std::string(function) + ": expected to be inside mpi::run, on its thread");
  }
  int answer = 0;
  question(job, &answer);
  return answer;
}

// What a rank is about to do. Ranks that disagree would hang or mix up their bytes, so each
// collective call begins by comparing these.
struct Intent {
  char function[16] = {};
  std::uint64_t layout = 0;  // a hash of the dtypes and shapes
  double weight = 0;

  void mix(std::int64_t value) { layout = (layout + 1 + value) * 0x9E3779B97F4A7C15; }
  void mix(DType dtype, const Shape& shape) {
    mix(static_cast<std::int64_t>(dtype));
    mix(static_cast<std::int64_t>(shape.size()));
    for (const std::int64_t dim : shape) mix(dim);
  }
};

// Returns the sum of the weights.
double agree(const char* function, Intent mine = {}) {
  detail::untraceable("it communicates by MPI");
  std::vector<Intent> intents(ask(function, MPI_Comm_size));
  std::strncpy(mine.function, function, sizeof mine.function - 1);
  MPI_Allgather(&mine, sizeof mine, MPI_BYTE, intents.data(), sizeof mine, MPI_BYTE, job);
  double total = 0;
  for (std::size_t other = 0; other < intents.size(); ++other) {
    const Intent& theirs = intents[other];
    const auto refuse = [&](const std::string& why) {
      throw ValueError(std::string(function) + ": rank " + std::to_string(other) + why);
    };
    if (std::strcmp(theirs.function, function) != 0) {
      refuse(std::string(" is at ") + theirs.function + " instead");
    }
    if (theirs.layout != mine.layout) refuse(" gave other dtypes, shapes or arguments");
    total += theirs.weight;
  }
  return total;
}

void share_cores() {
  MPI_Comm host = MPI_COMM_NULL;
  MPI_Comm_split_type(job, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
  int ranks_here = 1;
  MPI_Comm_size(host, &ranks_here);
  MPI_Comm_free(&host);
  if (std::getenv("XTAPE_NUM_THREADS") != nullptr) return;
  const int share = static_cast<int>(std::thread::hardware_concurrency()) / ranks_here;
  set_num_threads(std::clamp(share, 1, num_threads()));
}

void end_job(const char* message) {
  std::fflush(stdout);
  std::fprintf(stderr, "rank %d: %s\n", rank(), message);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

std::int64_t bytes_of(DType dtype, std::int64_t size) {
  return size * static_cast<std::int64_t>(dtype_size(dtype));
}

// Halves are summed as float32.
DType sent_as(DType dtype) {
  if (dtype == float16 || dtype == bfloat16) return float32;
  if (dtype == float32 || dtype == float64 || dtype == complex64 || dtype == complex128) {
    return dtype;
  }
  throw TypeError(std::string("average: expected floats or complex numbers, got ") +
                  dtype_name(dtype));
}

// Replaces `members`, which are all sent as `dtype`, with the sum over ranks of `share` times each.
void sum_bucket(const std::vector<Tensor*>& members, DType dtype, double share) {
  Tensors parts;
  std::vector<std::int64_t> sizes;
  for (const Tensor* member : members) {
    parts.push_back(reshape(cast(*member, dtype), {member->size()}));
    sizes.push_back(member->size());
  }
  // Nothing else can see a fresh product, so the sum may be written over it.
  const Tensor bucket = contiguous(concat(parts, 0) * share);
  char* const bytes = static_cast<char*>(const_cast<void*>(bucket.raw_data()));
  const std::int64_t length = bytes_of(dtype, bucket.size());
  if (share == 0) std::memset(bytes, 0, length);  // the mean over an empty shard is NaN
  const bool is_double = dtype == float64 || dtype == complex128;
  for (std::int64_t first = 0; first < length; first += longest_message) {
    const auto count = std::min(longest_message, length - first) / (is_double ? 8 : 4);
    MPI_Allreduce(MPI_IN_PLACE, bytes + first, static_cast<int>(count),
                  is_double ? MPI_DOUBLE : MPI_FLOAT, MPI_SUM, job);
  }
  parts = split_sizes(bucket, sizes);
  for (std::size_t i = 0; i < members.size(); ++i) {
    *members[i] = cast(reshape(parts[i], members[i]->shape()), members[i]->dtype());
  }
}

}  // namespace

int run(const std::function<void()>& program) {
  int was_started = 0, was_stopped = 0;
  MPI_Initialized(&was_started);
  MPI_Finalized(&was_stopped);
  if (was_stopped != 0 || job != MPI_COMM_NULL) {
    throw ValueError("run: MPI runs once in a process, so calls can neither nest nor repeat");
  }
  int provided = 0;
  if (was_started == 0) MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_dup(MPI_COMM_WORLD, &job);
  MPI_Comm_set_errhandler(job, MPI_ERRORS_ARE_FATAL);
  try {
    share_cores();
    program();
    agree("the end of run");
  } catch (const std::exception& error) {
    end_job(error.what());
  } catch (...) {
    end_job("an exception that is not a std::exception");
  }
  MPI_Comm_free(&job);
  if (was_started == 0) MPI_Finalize();
  return 0;
}

int rank() { return ask("rank", MPI_Comm_rank); }

int size() { return ask("size", MPI_Comm_size); }

void barrier() { agree("barrier"); }

void broadcast(const Variables& variables, int root) {
  if (const int ranks = ask("broadcast", MPI_Comm_size); root < 0 || root >= ranks) {
    throw ValueError("broadcast: root must be in [0, " + std::to_string(ranks) + "), got " +
                     std::to_string(root));
  }
  Intent intent;
  intent.mix(root);
  for (const Variable& variable : variables) intent.mix(variable.dtype(), variable.shape());
  agree("broadcast", intent);

  const NoGrad unrecorded;
  const bool sends = rank() == root;
  for (Variable variable : variables) {
    const std::int64_t length = bytes_of(variable.dtype(), variable.size());
    if (length == 0) continue;
    const auto bytes = std::make_shared<std::vector<char>>(length);
    if (sends) std::memcpy(bytes->data(), contiguous(variable).raw_data(), length);
    for (std::int64_t first = 0; first < length; first += longest_message) {
      const auto count = static_cast<int>(std::min(longest_message, length - first));
      MPI_Bcast(bytes->data() + first, count, MPI_BYTE, root, job);
    }
    if (sends) continue;
    variable.assign(from_buffer(bytes->data(), variable.dtype(), variable.shape(), [bytes] {}));
  }
}

Tensor shard(const Tensor& batch) {
  const std::int64_t ranks = ask("shard", MPI_Comm_size), me = rank();
  if (batch.rank() == 0) throw ShapeError("shard: expected a batch, got a scalar");
  const std::int64_t each = batch.dim(0) / ranks, longer = batch.dim(0) % ranks;
  const auto start = [&](std::int64_t of) { return of * each + std::min(of, longer); };
  return batch(Slice{start(me), start(me + 1)});
}

Tensors average(const Tensors& tensors, double weight) {
  Intent intent;
  intent.weight = weight >= 0 ? weight : NAN;  // so that every rank refuses together
  for (const Tensor& x : tensors) x.defined() ? intent.mix(x.dtype(), x.shape()) : intent.mix(-2);
  const double total = agree("average", intent);
  if (!std::isfinite(total) || total == 0) {
    throw ValueError("average: the weights must be finite, not negative, and not all 0");
  }

  const NoGrad unrecorded;
  Tensors means = tensors;
  for (const DType dtype : {float32, float64, complex64, complex128}) {
    std::vector<Tensor*> members;
    std::int64_t length = 0;
    for (Tensor& x : means) {
      if (!x.defined() || sent_as(x.dtype()) != dtype || x.size() == 0) continue;
      members.push_back(&x);
      length += bytes_of(dtype, x.size());
      if (length < bucket_bytes) continue;
      sum_bucket(members, dtype, weight / total);
      members.clear();
      length = 0;
    }
    if (!members.empty()) sum_bucket(members, dtype, weight / total);
  }
  return means;
}

}  // namespace xtape::mpi
