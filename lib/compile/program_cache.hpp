// The programs of one compiled function, and the choice of one for each call.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "compile/recorded_call.hpp"
#include "xtape/compile.hpp"

namespace xtape::detail {

class ProgramCache {
 public:
  /// The most programs that are kept. The one least recently used goes.
  static constexpr std::size_t most_programs = 64;
  /// The most for one set of shapes and dtypes, past which a call that none serves is a plain one.
  static constexpr std::size_t most_branches = 8;

  ProgramCache(FlatFunction f, CompileOptions options);

  /// Sets `result`, which is empty.
  void call(Inputs arguments, FlatResult& result);

  std::int64_t calls_of_f() const { return calls_of_f_; }
  std::string summarize() const;
  std::string to_c(const std::string& name) const;

 private:
  enum class Mode : std::uint8_t { on, off, check };

  struct Kept {
    std::vector<std::pair<Shape, DType>> arguments;
    std::unique_ptr<RecordedCall> call;  // null for a recording that met an obstacle
    std::string obstacle;
    mutable std::atomic<std::uint64_t> last_used{0};
    mutable std::atomic<std::size_t> misses{0};  // in a row

    bool fits(Inputs given) const;
  };
  using List = std::vector<std::shared_ptr<const Kept>>;
  class Reading;

  static Mode mode_from_environment();
  bool try_programs(const List& list, const List& tried, Inputs arguments, FlatResult& result,
                    std::string& why);
  FlatResult after_miss(const List& tried, Inputs arguments, std::string why);
  FlatResult after_error(Inputs arguments);
  FlatResult call_plainly(Inputs arguments, const std::string& why);
  FlatResult call_f(Inputs arguments);
  void check_against_f(Inputs arguments, const RecordedCall& call);
  void keep(std::shared_ptr<const Kept> kept, const Kept* replaced);
  void touch(const Kept& kept);

  FlatFunction f_;
  CompileOptions options_;
  Mode mode_;
  std::atomic<std::int64_t> calls_of_f_{0};
  std::atomic<std::uint64_t> clock_{0};

  // A warm call takes no lock. It counts itself among the readers of the latest list, and no list
  // is changed, nor freed while there is another reader.
  std::atomic<const List*> latest_;
  std::atomic<int> readers_{0};
  std::vector<std::unique_ptr<const List>> lists_;
  std::mutex recording_;
  mutable std::mutex mutex_;                     // of `lists_` and `reasons_`
  std::map<std::string, std::int64_t> reasons_;  // for calling `f` again, with their counts
};

}  // namespace xtape::detail
