// The readers, where their time must follow the size of the work and not its square or the file's.
#include <benchmark/benchmark.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "xtape/graph.hpp"
#include "xtape/io.hpp"

namespace {

struct ScratchFile {
  explicit ScratchFile(const std::string& bytes) { std::ofstream(path) << bytes; }
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile() { unlink(path.c_str()); }

  const std::string path =
      std::filesystem::temp_directory_path() / ("xtape-bench-" + std::to_string(getpid()));
};

// An item is one column.
void csv_columns_by_name(benchmark::State& state) {
  std::string names, row;
  xtape::io::CsvOptions options;
  for (std::int64_t column = 0; column < state.range(0); ++column) {
    const std::string name = "c" + std::to_string(column);
    options.columns.emplace_back(name);
    names += name + ",";
    row += "1.5,";
  }
  const ScratchFile file(names + "\n" + row);
  for ([[maybe_unused]] const auto iteration : state) {
    benchmark::DoNotOptimize(xtape::io::load_csv(file.path, options));
  }
  state.SetItemsProcessed(state.iterations() * state.range(0));
}

void refuse_3_gb(benchmark::State& state, void (*load)(const std::string& path)) {
  const ScratchFile file("");
  std::filesystem::resize_file(file.path, 3'000'000'000);
  for ([[maybe_unused]] const auto iteration : state) {
    try {
      load(file.path);
      state.SkipWithError("the file was loaded");
    } catch (const xtape::IoError& error) {
      benchmark::DoNotOptimize(error.what());
    }
  }
}

void load_csv(const std::string& path) { xtape::io::load_csv(path); }
void load_graph(const std::string& path) { xtape::Graph::load(path); }

}  // namespace

BENCHMARK(csv_columns_by_name)->RangeMultiplier(10)->Range(200, 20000);
BENCHMARK_CAPTURE(refuse_3_gb, csv, load_csv);
BENCHMARK_CAPTURE(refuse_3_gb, graph, load_graph);
