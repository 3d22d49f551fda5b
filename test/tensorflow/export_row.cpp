// A module that Python loads, to be handed a DLPack tensor of xtape's.
#include "xtape/array.hpp"
#include "xtape/interop/dlpack.hpp"

/// A row of the matrix whose rows are 0, 1, 2 and 3, 4, 5 and so on.
extern "C" __attribute__((visibility("default"))) DLManagedTensor* export_row(int row) {
  using namespace xtape;
  return to_dlpack(reshape(range(3000.0F), {-1, 3})[row]);
}
