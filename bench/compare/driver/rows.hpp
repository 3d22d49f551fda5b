// What is measured, and what each measurement is held to.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/task.hpp"

namespace bench {

/// The least that the hardware must do for a row, which gives the share of its limit reached.
struct Cost {
  double flops = 0;
  int arrays_read = 0;  ///< Each is the size of the first input.
  int arrays_written = 0;
};

struct Row {
  std::string name;
  Task task;
  /// The least that libtorch's figure over xtape's may be; with a baseline, the most that xtape's
  /// may be over the baseline's. Zero is no target.
  double target = 0;
  Cost cost = {};
  std::optional<Task> baseline = {};  ///< Other work of xtape's, which takes libtorch's place.
  double peak_target = 0;             ///< A share of the FMA peak that also meets the target.
  double mean_target = 0;             ///< For the geometric mean of the rows that have one.
  bool in_cycles = false;             ///< Whether to give cycles an element.
  bool memory = false;                ///< Whether the figure is peak bytes, not time.
  bool same_values = true;            ///< Whether the two libraries' results must agree.
};

struct Group {
  std::string name;
  std::string title;
  std::vector<Row> rows;
  bool per_element = false;  ///< A sweep: times are for one element, from a brief measurement.
};

/// The main table, its variants and the other targets.
std::vector<Group> target_groups();

/// Fourier transforms, and arithmetic on complex numbers.
std::vector<Group> spectral_groups();

/// Sparse products, Jacobians and solves.
std::vector<Group> sparse_groups();

/// Whole models: a decoder, ResNet-18, a BiLSTM and a large embedding.
std::vector<Group> model_groups();

/// Every op at a small and a large size, and its backward pass.
std::vector<Group> sweep_groups();

/// The registered ops that take floats and have no row in the sweep.
std::vector<std::string> ops_missing_from_sweep();

/// "1024x1024"
std::string text_of(const Dims& dims);

}  // namespace bench
