// resave FOLDER: reads FOLDER/given.npz, and saves its arrays there again in every format.
#include <string>

#include "xtape/elementwise.hpp"
#include "xtape/io.hpp"

int main(int argc, char** argv) {
  using namespace xtape;
  if (argc != 2) return 2;
  const std::string folder = argv[1] + std::string("/");
  const TensorMap arrays = io::load_npz(folder + "given.npz");
  io::save_npz(folder + "stored.npz", arrays);
  io::save_npz(folder + "deflated.npz", arrays, {true});
  io::save_npz(folder + "empty.npz", {});
  TensorMap tensors;
  for (const auto& [name, x] : arrays) {
    io::save_npy(folder + name + ".npy", x);
    if (x.dtype() != complex128) tensors.emplace(name, x);
  }
  io::save_safetensors(folder + "all.safetensors", tensors, {{"note", "a \"line\"\n\u00e9"}});
  io::save_safetensors(folder + "bfloat16.safetensors",
                       {{"x", cast(arrays.at("float32 matrix"), bfloat16)}});
}
