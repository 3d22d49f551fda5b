#include "with_ceres.hpp"

#include <ceres/autodiff_cost_function.h>
#include <ceres/problem.h>
#include <ceres/rotation.h>
#include <ceres/solver.h>

namespace bench {
namespace {

struct Miss {
  double seen[2];

  template <class T>
  bool operator()(const T* c, const T* point, T* residuals) const {
    T turned[3];
    ceres::AngleAxisRotatePoint(c, point, turned);
    const T depth = -(turned[2] + c[5]), u = (turned[0] + c[3]) / depth,
            v = (turned[1] + c[4]) / depth;
    const T radius = u * u + v * v, scale = c[6] * (1.0 + radius * (c[7] + radius * c[8]));
    residuals[0] = scale * u - seen[0];
    residuals[1] = scale * v - seen[1];
    return true;
  }
};

}  // namespace

Adjusted adjust_with_ceres(const Observations& observations, std::vector<double> x,
                           double tolerance) {
  const auto& [cameras, camera_of, point_of, seen] = observations;
  ceres::Problem problem;
  for (std::size_t i = 0; i < camera_of.size(); ++i) {
    const int camera = 9 * camera_of[i], point = 9 * cameras + 3 * point_of[i];
    auto* miss = new Miss{{seen[i], seen[camera_of.size() + i]}};
    problem.AddResidualBlock(new ceres::AutoDiffCostFunction<Miss, 2, 9, 3>(miss), nullptr,
                             &x[camera], &x[point]);
  }
  ceres::Solver::Options options;
  options.linear_solver_type = ceres::DENSE_SCHUR;
  options.function_tolerance = tolerance;
  options.logging_type = ceres::SILENT;
  ceres::Solver::Summary summary;
  ceres::Solve(options, &problem, &summary);
  return {summary.final_cost, static_cast<int>(summary.iterations.size()) - 1};
}

}  // namespace bench
