#pragma once

#include <vector>

namespace bench {

struct Adjusted {
  double cost;
  int iterations;
};

struct Observations {
  int cameras;
  std::vector<int> camera_of, point_of;
  std::vector<double> seen;  // the first coordinate of each, and then the second
};

/// With its dense Schur complement, on one thread. It stops when the cost changes by that share.
Adjusted adjust_with_ceres(const Observations& observations, std::vector<double> x,
                           double tolerance);

}  // namespace bench
