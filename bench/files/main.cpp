// Times the readers beside NumPy's, from the page cache, and measures their peak memory.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <string>

#include "xtape/io.hpp"
#include "xtape/runtime.hpp"

namespace {

namespace fs = std::filesystem;
using namespace xtape;

constexpr int repeats = 3;

std::string for_shell(const std::string& word) {
  std::string result = "'";
  for (const char letter : word) result += letter == '\'' ? "'\\''" : std::string(1, letter);
  return result + "' ";
}

/// Runs NumPy's side, and gives the number that it prints.
double with_numpy(const std::string& python, const char* action, const fs::path& file) {
  const std::string command = for_shell(python) + for_shell(NUMPY_SCRIPT) + for_shell(action) +
                              for_shell(file) + std::to_string(repeats);
  std::FILE* output = popen(command.c_str(), "r");
  char line[64] = "0";
  const bool printed = output != nullptr && std::fgets(line, sizeof line, output) != nullptr;
  if (output == nullptr || pclose(output) != 0) throw std::runtime_error("failed: " + command);
  return printed ? std::stod(line) : 0;
}

/// A figure in bytes from the kernel's status of this process.
double status_bytes(const std::string& key) {
  std::ifstream status("/proc/self/status");
  double kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == key) status >> kibibytes;
  }
  return kibibytes * 1024;
}

Tensor load(const fs::path& file) {
  if (file.extension() == ".npy") return io::load_npy(file);
  return file.extension() == ".csv" ? io::load_csv(file) : io::load_safetensors(file).at("x");
}

void compare(const std::string& python, const fs::path& file, const fs::path& numpys_file) {
  double best = 1e9, memory = 0;
  for (int repeat = 0; repeat < repeats; ++repeat) {
    release_cached_memory();                        // a first load finds no memory in the pool
    std::ofstream("/proc/self/clear_refs") << "5";  // resets the peak
    const double resident = status_bytes("VmRSS:");
    const auto start = std::chrono::steady_clock::now();
    const Tensor x = load(file);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    best = std::min(best, elapsed.count());
    memory = std::max(memory, status_bytes("VmHWM:") - resident);
  }
  const double numpy = with_numpy(python, "time", numpys_file);
  const auto size = static_cast<double>(fs::file_size(file));
  std::printf("%-18s %7.0f %9.0f %9.0f %12.2f %12.2f\n", file.filename().c_str(), size / 1e6,
              best * 1e3, numpy * 1e3, numpy / best, memory / size);
  std::fflush(stdout);
}

void run(const std::string& python, const fs::path& folder) {
  const fs::path npy = folder / "floats.npy", safetensors = folder / "floats.safetensors";
  const fs::path tables[] = {folder / "short.csv", folder / "long.csv", folder / "integers.csv"};
  fs::create_directories(folder);
  for (const fs::path& file : {npy, tables[0], tables[1], tables[2]}) {
    if (!fs::exists(file)) with_numpy(python, "write", file);
  }
  if (!fs::exists(safetensors)) io::save_safetensors(safetensors, {{"x", io::load_npy(npy)}});

  std::printf("%-18s %7s %9s %9s %12s %12s\n", "file", "MB", "xtape ms", "NumPy ms", "NumPy/xtape",
              "memory/file");
  compare(python, npy, npy);
  compare(python, safetensors, npy);
  for (const fs::path& table : tables) compare(python, table, table);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: bench_files PYTHON FOLDER\n"
                 "PYTHON has NumPy. FOLDER gets 1 GB of files, which later runs use again.\n";
    return 2;
  }
  try {
    run(argv[1], argv[2]);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
