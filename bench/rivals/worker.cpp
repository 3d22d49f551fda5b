// Runs one program for main.py, on the arrays "0", "1", ... of an .npz file. It reads a request a
// line, and answers each with a line:
//   time CALLS  the seconds that so many calls took
//   save PATH   writes the results of one more call, as the inputs are written
#include <chrono>
#include <iostream>
#include <string>

#include "programs.hpp"
#include "xtape/compile.hpp"
#include "xtape/io.hpp"
#include "xtape/runtime.hpp"

namespace {

using namespace xtape;

Tensors load_list(const std::string& path) {
  const TensorMap arrays = io::load_npz(path);
  Tensors list;
  while (list.size() < arrays.size()) list.push_back(arrays.at(std::to_string(list.size())));
  return list;
}

void save_list(const std::string& path, const Tensors& list) {
  TensorMap arrays;
  for (std::size_t i = 0; i < list.size(); ++i) arrays[std::to_string(i)] = list[i];
  io::save_npz(path, arrays);
}

template <class Program>
void serve(const Program& program, const Tensors& inputs) {
  for (std::string verb, argument; std::cin >> verb >> std::ws && getline(std::cin, argument);) {
    const auto start = std::chrono::steady_clock::now();
    if (verb == "time") {
      for (auto calls = std::stoll(argument); calls > 0; --calls) program(inputs);
    } else if (verb == "save") {
      save_list(argument, program(inputs));
    } else {
      throw ValueError("unknown request: " + verb);
    }
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    std::cout << elapsed.count() << std::endl;
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::string mode = argc == 4 ? argv[2] : "";
  if (mode != "eager" && mode != "compiled") {
    std::cerr << "usage: bench_rivals PROGRAM eager|compiled INPUTS.npz\n";
    return 2;
  }
  try {
    set_num_threads(1);
    const MultiFunction program = bench::find_program(argv[1]);
    const Tensors inputs = load_list(argv[3]);
    if (mode == "eager") {
      serve(program, inputs);
    } else {
      serve(compile(program), inputs);
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
