// Adjusts a bundle with xtape and with Ceres, in turns, and prints the least time of each.
#include <sys/resource.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <ctime>

#include "bundle_scene.hpp"
#include "with_ceres.hpp"

using namespace xtape;

int main() {
  set_num_threads(1);
  random::set_seed(1);
  const bundle::Scene scene = bundle::make_scene(50, 5000, 6);
  const auto with_xtape = [&] {
    optim::LeastSquaresOptions options;
    options.sparse = true;
    const optim::Fit fit = optim::least_squares(
        [&](const Tensor& x) { return scene.project(x) - scene.seen; }, scene.start, options);
    return bench::Adjusted{fit.value, fit.iterations};
  };
  const auto with_ceres = [&](double tolerance) {
    return bench::adjust_with_ceres(
        {50, scene.camera_of.to_vector<int>(), scene.point_of.to_vector<int>(),
         scene.seen.to_vector<double>()},
        scene.start.to_vector<double>(), tolerance);
  };
  with_xtape();
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);

  struct Contender {
    const char* name;
    std::function<bench::Adjusted()> run;
    double seconds = HUGE_VAL;
    bench::Adjusted result = {};
  };
  Contender contenders[] = {{"xtape", with_xtape},
                            {"Ceres, by its defaults", [&] { return with_ceres(1e-6); }},
                            {"Ceres, to rounding", [&] { return with_ceres(1e-15); }}};
  for (int round = 0; round < 5; ++round) {
    for (Contender& each : contenders) {
      const std::clock_t start = std::clock();
      each.result = each.run();
      each.seconds =
          std::min(each.seconds, static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
    }
  }
  std::puts("| solver | ms | iterations | cost |\n| --- | ---: | ---: | ---: |");
  for (const Contender& each : contenders) {
    std::printf("| %s | %.0f | %d | %.9f |\n", each.name, 1e3 * each.seconds,
                each.result.iterations, each.result.cost);
  }
  std::printf("\nThe process took %ld MB before Ceres ran.\n", usage.ru_maxrss / 1024);
  return std::abs(contenders[0].result.cost / contenders[2].result.cost - 1) < 1e-6 ? 0 : 1;
}
