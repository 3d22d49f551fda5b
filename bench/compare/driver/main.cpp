// Prints xtape beside libtorch, on the same work in the same run.
#include <regex.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <iostream>
#include <memory>
#include <stdexcept>

#include "driver/measure.hpp"
#include "driver/report.hpp"
#include "driver/rows.hpp"

namespace bench {
namespace {

constexpr const char* usage = R"(usage: bench_compare [FILTER] [--svg FILE] [--list] [--check-sweep]
  FILTER         an extended regular expression, sought in "GROUP/ROW"; "all" takes every row,
                 and the default is the main table, "^table/"
  --svg FILE     also draws the first group's ratios as a chart
  --list         names the rows and measures nothing
  --check-sweep  only checks that the sweep has every registered float op
It fails if a row cannot run or the libraries' results differ, and not if a target is missed.
)";

struct Options {
  std::string filter = "^table/";
  std::string svg_path;
  bool list = false;
  bool check_sweep = false;
};

Options parse(const std::vector<std::string>& words) {
  Options options;
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word == "--list") {
      options.list = true;
    } else if (*word == "--check-sweep") {
      options.check_sweep = true;
    } else if (*word == "--svg" && word + 1 != words.end()) {
      options.svg_path = *++word;
    } else if (word->rfind("--", 0) == 0) {
      throw std::invalid_argument(usage);
    } else {
      options.filter = *word == "all" ? "." : *word;
    }
  }
  return options;
}

std::vector<Group> select_groups(const std::string& filter) {
  regex_t pattern;
  if (regcomp(&pattern, filter.c_str(), REG_EXTENDED | REG_NOSUB) != 0) {
    throw std::invalid_argument("not a regular expression: " + filter);
  }
  const std::unique_ptr<regex_t, void (*)(regex_t*)> owner(&pattern, regfree);
  std::vector<Group> selected;
  for (const auto list :
       {target_groups, spectral_groups, sparse_groups, model_groups, sweep_groups}) {
    for (Group& group : list()) {
      const auto unwanted = [&](const Row& row) {
        return regexec(&pattern, (group.name + "/" + row.name).c_str(), 0, nullptr, 0) != 0;
      };
      std::vector<Row>& rows = group.rows;
      rows.erase(std::remove_if(rows.begin(), rows.end(), unwanted), rows.end());
      if (!rows.empty()) selected.push_back(group);
    }
  }
  if (selected.empty())
    throw std::invalid_argument("no row matches " + filter + "; see all --list");
  return selected;
}

Result geometric_mean(const std::vector<double>& ratios, double target) {
  double sum = 0;
  for (const double ratio : ratios) sum += std::log(ratio);
  const double mean = std::exp(sum / static_cast<double>(ratios.size()));
  return {
      "their geometric mean", 0, 0, mean, target, mean >= target ? Verdict::met : Verdict::missed};
}

std::vector<Result> run_group(const Group& group, Workers& workers) {
  const Table table(group);
  std::vector<Result> results;
  std::vector<double> averaged;
  for (auto row = group.rows.begin(); row != group.rows.end(); ++row) {
    results.push_back(measure(*row, group.per_element, workers));
    table.print(*row, results.back());
    if (row->mean_target == 0) continue;
    if (results.back().ratio > 0) averaged.push_back(results.back().ratio);
    const bool is_last = row + 1 == group.rows.end() || row[1].mean_target == 0;
    if (is_last && averaged.size() > 1) {
      results.push_back(geometric_mean(averaged, row->mean_target));
      table.print(*row, results.back());
    }
  }
  return results;
}

void write_chart(const std::string& path, const std::string& title, std::vector<Result> results) {
  const auto has_no_ratio = [](const Result& result) { return result.ratio == 0; };
  results.erase(std::remove_if(results.begin(), results.end(), has_no_ratio), results.end());
  std::ofstream file(path);
  file << chart(title, results) << std::flush;
  if (!file) throw std::runtime_error("cannot write " + path);
}

bool sweep_is_complete() {
  const std::vector<std::string> missing = ops_missing_from_sweep();
  for (const std::string& op : missing) std::cerr << "The sweep has no row for " << op << '\n';
  return missing.empty();
}

std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (line.rfind("model name", 0) == 0) return line.substr(line.find(':') + 2);
  }
  return "an unnamed processor";
}

bool run(const Options& options) {
  if (options.check_sweep) return sweep_is_complete();
  const std::vector<Group> groups = select_groups(options.filter);
  if (options.list) {
    for (const Group& group : groups) {
      for (const Row& row : group.rows) std::cout << group.name << '/' << row.name << '\n';
    }
    return true;
  }

  Workers workers;
  const std::string setting =
      workers.xtape.ask("about") + " beside " +
      (workers.torch.is_built() ? workers.torch.ask("about") : "nothing (set XTAPE_TORCH_ROOT)") +
      ", " + processor_name();
  std::cout << setting << '\n';
  std::vector<Verdict> verdicts;
  for (const Group& group : groups) {
    const std::vector<Result> results = run_group(group, workers);
    for (const Result& result : results) verdicts.push_back(result.verdict);
    if (&group == &groups.front() && !options.svg_path.empty()) {
      write_chart(options.svg_path, group.title + ": " + setting, results);
    }
  }
  const auto count = [&](Verdict kind) {
    return std::count(verdicts.begin(), verdicts.end(), kind);
  };
  std::cout << "\nTargets: " << count(Verdict::met) << " met, " << count(Verdict::missed)
            << " missed; " << count(Verdict::failed) << " rows could not be measured.\n";
  const bool complete = !groups.back().per_element || sweep_is_complete();
  return complete && count(Verdict::failed) == 0;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  try {
    return bench::run(bench::parse({argv + 1, argv + argc})) ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
