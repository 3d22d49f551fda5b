// Every way of running a random kernel gives what the eager ops give. XTAPE_RANDOM_KERNELS sets how
// many are tried.
#include <cstdlib>

#include "random_kernel.hpp"
#include "running.hpp"
#include "support/catch.hpp"

namespace xtape::detail::scalar {
namespace {

unsigned kernel_count() {
  const char* setting = std::getenv("XTAPE_RANDOM_KERNELS");
  return setting == nullptr ? 400 : std::stoul(setting);
}

TEST_CASE("the interpreter and machine code agree with the eager ops") {
  std::int64_t written = 0, known = 0;
  for (unsigned seed = 0; seed < kernel_count(); ++seed) {
    const RandomKernel random(seed);
    written += random.written;
    known += random.known;
    for (const kernels::Isa isa : usable_isas()) {
      CAPTURE(seed, isa, random.kernel.extents, random.kernel.body.size());
      const Executable executable({random.kernel}, isa);
      REQUIRE((executable.code_bytes() > 0) == (isa != kernels::Isa::baseline));
      REQUIRE(random.fault_of(
                  [&](const auto& buffers) { return run_first(executable, buffers); }) == "");
    }
  }
  CHECK(known > written * 8 / 10);
}

TEST_CASE("exported C agrees with the eager ops") {
  constexpr unsigned batch = 100;
  for (unsigned first = 0; first < kernel_count() / 4; first += batch) {
    std::vector<RandomKernel> randoms;
    std::vector<Kernel> kernels(batch);
    for (unsigned i = 0; i < batch; ++i) kernels[i] = randoms.emplace_back(first + i).kernel;
    const CompiledC compiled(kernels);
    for (unsigned i = 0; i < batch; ++i) {
      CAPTURE(first + i);
      REQUIRE(randoms[i].fault_of([&](const auto& buffers) { return compiled.run(i, buffers); }) ==
              "");
    }
  }
}

}  // namespace
}  // namespace xtape::detail::scalar
