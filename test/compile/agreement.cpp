// Compiled and exported random programs give what eager ones give. XTAPE_RANDOM_PROGRAMS sets how
// many are tried, and XTAPE_FIRST_PROGRAM the first seed.
#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "random_program.hpp"
#include "support/exported.hpp"
#include "support/shorthands.hpp"

namespace xtape::testing {
namespace {

const std::string nothing = "nothing was thrown";

unsigned setting(const char* name, unsigned usual) {
  const char* value = std::getenv(name);
  return value == nullptr ? usual : std::stoul(value);
}

const unsigned first_seed = setting("XTAPE_FIRST_PROGRAM", 0);
const unsigned program_count = setting("XTAPE_RANDOM_PROGRAMS", 300);

void check_alike(const RandomProgram& program, const Tensors& got, const Tensors& expected) {
  REQUIRE(got.size() == expected.size());
  for (std::size_t i = 0; i < got.size(); ++i) {
    INFO("result " << i);
    const Tensor sizes = where(is_finite(expected[i]), abs(expected[i]), 0);
    const double largest = std::max(reduce_max(sizes).item<double>(), 1.0);
    CHECK_TENSOR(got[i], expected[i], largest * program.tolerance());
  }
}

TEST_CASE("compiled random programs give what eager ones give, or throw what they throw") {
  unsigned served = 0;
  for (unsigned seed = first_seed; seed < first_seed + program_count; ++seed) {
    const RandomProgram program(seed);
    const auto compiled = compile(program);
    for (unsigned draw = 0; draw < 4; ++draw) {
      INFO("seed " << seed << ", draw " << draw);
      const Tensors inputs = program.inputs(draw);
      Tensors expected, got;
      const std::string error = message_of<Error>([&] { expected = program(inputs); });
      CHECK(message_of<Error>([&] { got = compiled(inputs); }) == error);
      check_alike(program, got, expected);
      if (draw == 1 && error == nothing && compiled.recordings() == 1) ++served;
    }
  }
  CHECK(served >= program_count * 8 / 10);
}

TEST_CASE("the bits of a compiled random program do not depend on the number of threads") {
  for (unsigned seed = first_seed; seed < first_seed + program_count / 4; ++seed) {
    INFO("seed " << seed);
    const RandomProgram program(seed);
    const auto compiled = compile(program);
    const auto on_threads = [&](int count) {
      const Threads threads(count);
      return compiled(program.inputs(1));
    };
    const Tensors alone = on_threads(1), shared = on_threads(3);
    CHECK(std::equal(alone.begin(), alone.end(), shared.begin(), shared.end(), same_bits));
  }
}

TEST_CASE("exported random programs give what eager ones give") {
  constexpr unsigned at_a_time = 30;
  unsigned tried = 0, exported = 0;
  for (unsigned start = first_seed; start < first_seed + program_count / 10; start += at_a_time) {
    ExportedC functions;
    std::vector<unsigned> seeds;
    for (unsigned seed = start; seed < start + at_a_time; ++seed, ++tried) {
      const RandomProgram program(seed);
      const auto compiled = compile(program);
      const Tensors inputs = program.inputs(0), results = compiled(inputs);
      if (message_of<ValueError>([&] { functions.add(compiled, inputs, results); }) == nothing) {
        seeds.push_back(seed);
      }
    }
    for (std::size_t i = 0; i < seeds.size(); ++i, ++exported) {
      const RandomProgram program(seeds[i]);
      for (unsigned draw = 0; draw < 3; ++draw) {
        INFO("seed " << seeds[i] << ", draw " << draw);
        const ExportedC::Outcome outcome = functions.run(i, program.inputs(draw));
        if (draw == 0) CHECK(outcome.code == 0);
        if (outcome.code == 0) check_alike(program, outcome.results, program(program.inputs(draw)));
      }
    }
  }
  CHECK(exported >= tried * 6 / 10);
}

}  // namespace
}  // namespace xtape::testing
