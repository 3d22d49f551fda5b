#include "running.hpp"

#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <stdexcept>

#include "compile/c/source.hpp"
#include "core/pool.hpp"

namespace xtape::detail::scalar {

std::vector<kernels::Isa> usable_isas() {
  std::vector<kernels::Isa> isas;
  for (const auto isa : {kernels::Isa::baseline, kernels::Isa::avx2, kernels::Isa::avx512}) {
    if (isa <= kernels::active_isa()) isas.push_back(isa);
  }
  return isas;
}

int run_first(const Executable& executable, const std::vector<void*>& buffers) {
  const std::size_t bytes = executable.scratch_bytes(), margin = 256;
  const Scratch<char> scratch(static_cast<std::int64_t>(bytes + margin));
  std::memset(scratch.data(), -1, bytes + margin);
  const int code = executable.run(0, buffers.data(), scratch.data());
  if (std::string(scratch.data() + bytes, margin) != std::string(margin, '\xFF')) {
    throw std::logic_error("a kernel wrote past its scratch");
  }
  return code;
}

CompiledC::CompiledC(const std::vector<Kernel>& kernels) {
  std::string folder = std::filesystem::temp_directory_path() / "xtape-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) throw std::runtime_error("cannot make " + folder);
  std::ofstream source(folder + "/kernels.c");
  source << "#include <math.h>\n";
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    std::vector<std::string> buffers;
    for (const Stream& stream : kernels[i].streams) {
      while (buffers.size() <= stream.buffer) {
        buffers.push_back("buffers[" + std::to_string(buffers.size()) + "]");
      }
    }
    source << "int kernel" << i << "(void* const* buffers) {\n"
           << c_block(kernels[i], buffers) << "  return 0;\n}\n";
  }
  source.close();
  const std::string command = "cd '" + folder +
                              "' && '" XTAPE_COMPILER
                              "' -x c -std=c99 -pedantic -Wall -Werror -Wno-tautological-compare "
                              "-shared -fPIC kernels.c -o kernels.so -lm";
  const bool is_compiled = std::system(command.c_str()) == 0;
  library_ = is_compiled ? dlopen((folder + "/kernels.so").c_str(), RTLD_NOW) : nullptr;
  std::filesystem::remove_all(folder);
  if (library_ == nullptr) throw std::runtime_error("failed: " + command);
}

CompiledC::~CompiledC() { dlclose(library_); }

int CompiledC::run(std::size_t kernel, const std::vector<void*>& buffers) const {
  void* const function = dlsym(library_, ("kernel" + std::to_string(kernel)).c_str());
  return reinterpret_cast<int (*)(void* const*)>(function)(buffers.data());
}

}  // namespace xtape::detail::scalar
