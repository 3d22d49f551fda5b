#include "kernels/copy.hpp"

#include "kernels/simd/batch.hpp"

namespace xtape::kernels::XTAPE_ISA {
namespace {

// A square of `side` elements each way, transposed in registers.
template <class T>
struct Square {
#ifdef __AVX2__
  static constexpr std::int64_t side = 32 / sizeof(T);
#else
  static constexpr std::int64_t side = 16 / sizeof(T);
#endif
  XTAPE_INLINE static void transpose(T* to, std::int64_t to_stride, const T* from,
                                     std::int64_t from_stride) {
    T square[side][side];
    for (int i = 0; i < side; ++i) std::memcpy(square[i], from + i * from_stride, sizeof square[i]);
    for (int i = 0; i < side; ++i) {
      T row[side];
      for (int j = 0; j < side; ++j) row[j] = square[j][i];
      std::memcpy(to + i * to_stride, row, sizeof row);
    }
  }
};

#ifdef __AVX2__
// Loading each register from two rows does the exchange between its halves for free.
template <>
XTAPE_INLINE void Square<float>::transpose(float* to, std::int64_t to_stride, const float* from,
                                           std::int64_t from_stride) {
  for (int half = 0; half < 8; half += 4) {
    __m256 rows[4];
    for (int i = 0; i < 4; ++i) {
      const float* row = from + i * from_stride + half;
      rows[i] = _mm256_loadu2_m128(row + 4 * from_stride, row);
    }
    const __m256 low01 = _mm256_unpacklo_ps(rows[0], rows[1]);
    const __m256 high01 = _mm256_unpackhi_ps(rows[0], rows[1]);
    const __m256 low23 = _mm256_unpacklo_ps(rows[2], rows[3]);
    const __m256 high23 = _mm256_unpackhi_ps(rows[2], rows[3]);
    float* out = to + half * to_stride;
    _mm256_storeu_ps(out, _mm256_shuffle_ps(low01, low23, 0x44));
    _mm256_storeu_ps(out + to_stride, _mm256_shuffle_ps(low01, low23, 0xEE));
    _mm256_storeu_ps(out + 2 * to_stride, _mm256_shuffle_ps(high01, high23, 0x44));
    _mm256_storeu_ps(out + 3 * to_stride, _mm256_shuffle_ps(high01, high23, 0xEE));
  }
}

template <>
XTAPE_INLINE void Square<double>::transpose(double* to, std::int64_t to_stride, const double* from,
                                            std::int64_t from_stride) {
  for (int half = 0; half < 4; half += 2) {
    const double* row = from + half;
    const __m256d even = _mm256_loadu2_m128d(row + 2 * from_stride, row);
    const __m256d odd = _mm256_loadu2_m128d(row + 3 * from_stride, row + from_stride);
    _mm256_storeu_pd(to + half * to_stride, _mm256_unpacklo_pd(even, odd));
    _mm256_storeu_pd(to + (half + 1) * to_stride, _mm256_unpackhi_pd(even, odd));
  }
}
#endif

template <class T>
void transpose(void* to_bytes, std::int64_t to_stride, const void* from_bytes,
               std::int64_t from_stride, std::int64_t rows, std::int64_t columns) {
  constexpr std::int64_t side = Square<T>::side;
  // A panel of columns is narrow enough for the source lines that it uses in part to stay cached.
  constexpr std::int64_t panel = 64;
  T* to = static_cast<T*>(to_bytes);
  const T* from = static_cast<const T*>(from_bytes);
  const std::int64_t whole_rows = rows / side * side;
  const std::int64_t whole_columns = columns / side * side;
  for (std::int64_t first = 0; first < whole_columns; first += panel) {
    const std::int64_t last = smaller(first + panel, whole_columns);
    for (std::int64_t row = 0; row < whole_rows; row += side) {
      for (std::int64_t column = first; column < last; column += side) {
        Square<T>::transpose(to + row * to_stride + column, to_stride,
                             from + column * from_stride + row, from_stride);
      }
    }
  }
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = row < whole_rows ? whole_columns : 0; column < columns; ++column) {
      std::memcpy(to + row * to_stride + column, from + column * from_stride + row, sizeof(T));
    }
  }
}

struct Bytes16 {
  std::uint64_t low, high;
};

// Not memcpy: for long rows glibc uses `rep movsb`, which is ten times slower on AMD when the two
// addresses are a few bytes apart within a page. The last piece may overlap the one before.
template <std::int64_t bytes, class T>
XTAPE_INLINE void copy_in_pieces(T* to, const T* from, std::int64_t count) {
  constexpr std::int64_t piece = bytes / sizeof(T);
  const auto copy_piece = [&](std::int64_t at) {
    if constexpr (bytes == register_bytes) {
      store(reinterpret_cast<float*>(to + at), load(reinterpret_cast<const float*>(from + at)));
    } else {
      std::memcpy(to + at, from + at, bytes);
    }
  };
#pragma GCC unroll 4
  for (std::int64_t at = 0; at + piece < count; at += piece) copy_piece(at);
  copy_piece(count - piece);
}

// `T` is any type of the elements' size.
template <class T>
void copy_plane(void* to_bytes, std::int64_t to_row, std::int64_t to_column, const void* from_bytes,
                std::int64_t from_row, std::int64_t from_column, std::int64_t rows,
                std::int64_t columns) {
  constexpr std::int64_t size = sizeof(T);
  if constexpr (size == 4 || size == 8) {
    if (to_column == 1 && from_row == 1 && from_column != 0 && rows >= 8 && columns >= 8) {
      return transpose<T>(to_bytes, to_row, from_bytes, from_column, rows, columns);
    }
  }
  const auto each_row = [&](auto copy_row) {
    for (std::int64_t row = 0; row < rows; ++row) {
      copy_row(static_cast<T*>(to_bytes) + row * to_row,
               static_cast<const T*>(from_bytes) + row * from_row);
    }
  };
  if (columns < 8 && rows > columns) {  // the longer loop goes inside
    for (std::int64_t column = 0; column < columns; ++column) {
      each_row([&](T* to, const T* from) { to[column * to_column] = from[column * from_column]; });
    }
  } else if (to_column == 1 && from_column == 1 && columns * size >= register_bytes) {
    each_row([&](T* to, const T* from) { copy_in_pieces<register_bytes>(to, from, columns); });
  } else if (to_column == 1 && from_column == 1 && columns * size >= 16) {
    each_row([&](T* to, const T* from) { copy_in_pieces<16>(to, from, columns); });
  } else if (to_column == 1 && from_column == 0) {
    each_row([&](T* __restrict to, const T* from) {
      const T value = *from;
      for (std::int64_t i = 0; i < columns; ++i) to[i] = value;
    });
  } else if (to_column == 1 && from_column == -1) {
    each_row([&](T* __restrict to, const T* __restrict from) {
      for (std::int64_t i = 0; i < columns; ++i) to[i] = from[-i];
    });
  } else if (to_column == 1 && from_column == 2) {  // as for the parts of complex numbers
    each_row([&](T* __restrict to, const T* __restrict from) {
      for (std::int64_t i = 0; i < columns; ++i) to[i] = from[2 * i];
    });
  } else {
    each_row([&](T* __restrict to, const T* __restrict from) {
#pragma GCC unroll 4
      for (std::int64_t i = 0; i < columns; ++i) to[i * to_column] = from[i * from_column];
    });
  }
}

}  // namespace

const CopyKernels& copy_kernels() {
  static constexpr CopyKernels table = {{copy_plane<std::uint8_t>, copy_plane<std::uint16_t>,
                                         copy_plane<float>, copy_plane<double>,
                                         copy_plane<Bytes16>}};
  return table;
}

}  // namespace xtape::kernels::XTAPE_ISA
