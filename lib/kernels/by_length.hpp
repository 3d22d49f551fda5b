// Joins the narrow and the wide copy of a table of MapKernels, which give the same bits.
#pragma once

#include <cstddef>
#include <cstring>
#include <utility>

#include "kernels/dispatch.hpp"

namespace xtape::kernels {

/// A table each of whose kernels hands its work to one copy or the other, by the work's length.
template <class Table>
class ByLength {
 public:
  static Table joining(const Table& narrow, const Table& wide) {
    if (&narrow == &wide) return narrow;
    std::memcpy(narrow_, &narrow, sizeof(Table));
    std::memcpy(wide_, &wide, sizeof(Table));
    return choosers(std::make_index_sequence<kernel_count>());
  }

 private:
  static constexpr std::size_t kernel_count = sizeof(Table) / sizeof(MapKernel);
  static constexpr std::int64_t least_wide = 256;

  template <std::size_t index>
  static void choose(void* out, std::int64_t count, const void* const* inputs, unsigned scalars) {
    (count < least_wide ? narrow_ : wide_)[index](out, count, inputs, scalars);
  }

  template <std::size_t... index>
  static Table choosers(std::index_sequence<index...> /*unused*/) {
    constexpr MapKernel kernels[] = {choose<index>...};
    Table table;
    std::memcpy(&table, kernels, sizeof table);
    return table;
  }

  static inline MapKernel narrow_[kernel_count], wide_[kernel_count];
};

}  // namespace xtape::kernels

/// `XTAPE_WIDE_KERNEL_TABLE` for a table of MapKernels, with an `accessor()` that goes by length.
#define XTAPE_WIDE_MAP_TABLE(Table, accessor)                                     \
  XTAPE_WIDE_KERNEL_TABLE(Table, accessor)                                        \
  inline const Table& accessor() {                                                \
    static const Table table =                                                    \
        ByLength<Table>::joining(accessor(Width::narrow), accessor(Width::wide)); \
    return table;                                                                 \
  }
