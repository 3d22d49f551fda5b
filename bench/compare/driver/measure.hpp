#pragma once

#include <string>

#include "driver/process.hpp"
#include "driver/rows.hpp"

namespace bench {

struct Workers {
  WorkerProcess xtape{"bench_with_xtape"};
  WorkerProcess torch{"bench_with_torch"};
};

enum class Verdict { no_target, met, missed, failed };

struct Result {
  std::string name;
  double own = 0;    ///< Seconds a call, or bytes.
  double other = 0;  ///< The same for libtorch or the baseline; zero if there is neither.
  double ratio = 0;  ///< As `Row::target` defines it.
  double target = 0;
  Verdict verdict = Verdict::no_target;
  std::string remark = {};  ///< The hardware's view, or why it failed.
};

/// Times the two sides in turn, and takes each one's median. `brief` takes fewer, shorter turns.
Result measure(const Row& row, bool brief, Workers& workers);

}  // namespace bench
