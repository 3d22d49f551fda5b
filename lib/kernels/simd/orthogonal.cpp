// The two reductions are bound by the cache, so each step passes over the matrix once: it finishes
// the step before while it gathers the sums that its own reflection needs.
#include "kernels/orthogonal.hpp"

#include "kernels/simd/batch.hpp"

namespace xtape::kernels::XTAPE_ISA {
namespace {

using std::int64_t;

// How many rows share each load of a vector.
constexpr int group = 4;

// Sets each of `sums` to the total of `add(place, partial)` over [begin, end). Long sums go in
// pieces, which keeps their rounding errors small.
template <class T, int rows, class Add>
XTAPE_INLINE void sum_rows(int64_t begin, int64_t end, T (&sums)[rows], const Add& add) {
  constexpr int64_t piece = 128 * lanes<T>;
  double totals[rows] = {};
  for (; begin < end; begin += piece) {
    Batch<T> partial[rows];
    for (Batch<T>& sum : partial) sum = Batch<T>(T{0});
    const int64_t last = smaller(begin + piece, end);
    for (int64_t at = begin; at < last; at += lanes<T>) add(at, partial);
    for (int i = 0; i < rows; ++i) totals[i] += sum_lanes(partial[i]);
  }
  for (int i = 0; i < rows; ++i) sums[i] = static_cast<T>(totals[i]);
}

template <class T>
XTAPE_INLINE T dot(const T* x, const T* y, int64_t begin, int64_t end) {
  T sum[1];
  sum_rows(begin, end, sum, [&](int64_t at, Batch<T>* partial) {
    partial[0] = mul_add(load(x + at), load(y + at), partial[0]);
  });
  return sum[0];
}

// to = a x + b y.
template <class T>
XTAPE_INLINE void combine(T* to, T a, const T* x, T b, const T* y, int64_t begin, int64_t end) {
  for (int64_t at = begin; at < end; at += lanes<T>) {
    store(to + at, mul_add(Batch<T>(b), load(y + at), Batch<T>(a) * load(x + at)));
  }
}

template <class T>
XTAPE_INLINE void clear(T* x, int64_t begin, int64_t end) {
  for (int64_t at = begin; at < end; at += lanes<T>) store(x + at, Batch<T>(T{0}));
}

template <class T>
XTAPE_INLINE int64_t batch_start(int64_t at) {
  return at / lanes<T> * lanes<T>;
}

template <class T>
T make(T* x, int64_t length, int64_t at, T& tau) {
  const T head = x[at];
  const int64_t begin = batch_start<T>(at);
  const Batch<T> zero(T{0});
  const auto through_head = first_lanes<T>(at - begin + 1);
  clear(x, 0, begin);
  store(x + begin, xsimd::select(through_head, zero, load(x + begin)));
  const T squares = dot(x, x, begin, length);
  T left = head, scale = 0;
  tau = 0;
  if (squares > negligible<T> * negligible<T>) {
    const auto size = static_cast<T>(__builtin_sqrt(head * head + squares));
    left = head < 0 ? size : -size;
    tau = (left - head) / left;
    scale = 1 / (head - left);
  }
  const Batch<T> start = xsimd::select(first_lanes<T>(at - begin), zero, Batch<T>(T{1}));
  store(x + begin, xsimd::select(through_head, start, load(x + begin) * scale));
  for (int64_t j = begin + lanes<T>; j < length; j += lanes<T>) store(x + j, load(x + j) * scale);
  return left;
}

template <int rows, class T>
XTAPE_INLINE void reflect_group(Rows<T> a, const T* v, T tau) {
  T shares[rows];
  sum_rows(0, a.length, shares, [&](int64_t at, Batch<T>* partial) {
    const Batch<T> along = load(v + at);
    for (int i = 0; i < rows; ++i) partial[i] = mul_add(load(a[i] + at), along, partial[i]);
  });
  for (T& share : shares) share *= -tau;
  for (int64_t at = 0; at < a.length; at += lanes<T>) {
    const Batch<T> along = load(v + at);
    for (int i = 0; i < rows; ++i) store(a[i] + at, mul_add(along, shares[i], load(a[i] + at)));
  }
}

template <class T>
void reflect(Rows<T> rows, int64_t count, const T* v, T tau) {
  if (tau == 0) return;
  int64_t i = 0;
  for (; i + group <= count; i += group) reflect_group<group>(rows.from(i), v, tau);
  for (; i < count; ++i) reflect_group<1>(rows.from(i), v, tau);
}

template <class T>
void rotate(T* x, T* y, int64_t length, T c, T s) {
  for (int64_t at = 0; at < length; at += lanes<T>) {
    const Batch<T> first = load(x + at), second = load(y + at);
    store(x + at, mul_add(first, c, second * s));
    store(y + at, mul_add(first, -s, second * c));
  }
}

// On the rows from `first`, A -= v w' + w v', and then A u is added up. Only the upper triangle is
// kept, with whole blocks on its diagonal, so an element beyond those stands for its mirror image
// too. The mirror images' terms go to y, and the others to `along_rows`.
template <int rows, class T>
XTAPE_INLINE void sweep_symmetric(Rows<T> a, int64_t first, const T* v, const T* w, const T* u,
                                  T* y, T* along_rows) {
  constexpr int64_t block = lanes<T> < group ? group : lanes<T>;
  Batch<T> by_w[rows], by_v[rows], by_row[rows], sums[rows];
  for (int i = 0; i < rows; ++i) {
    by_w[i] = Batch<T>(-v[first + i]);
    by_v[i] = Batch<T>(-w[first + i]);
    by_row[i] = Batch<T>(u[first + i]);
    sums[i] = Batch<T>(T{0});
  }
  const auto pass = [&](int64_t at, bool mirrored) __attribute__((always_inline)) {
    const Batch<T> vs = load(v + at), ws = load(w + at), us = load(u + at);
    Batch<T> mirror = load(y + at);
    for (int i = 0; i < rows; ++i) {
      T* place = a[first + i] + at;
      const Batch<T> x = mul_add(by_w[i], ws, mul_add(by_v[i], vs, load(place)));
      store(place, x);
      sums[i] = mul_add(x, us, sums[i]);
      mirror = mul_add(x, by_row[i], mirror);
    }
    if (mirrored) store(y + at, mirror);
  };
  int64_t at = first / block * block;
  for (const int64_t end = at + block; at < end; at += lanes<T>) pass(at, false);
  for (; at < a.length; at += lanes<T>) pass(at, true);
  for (int i = 0; i < rows; ++i) along_rows[first + i] = sum_lanes(sums[i]);
}

template <class T>
void tridiagonalize(Rows<T> a, int64_t n, double* diagonal, double* beside, T* taus, Rows<T> work) {
  T *w = work[0], *y = work[1], *along_rows = work[2];
  const T* v = w;  // zeros: no step is waiting to be finished
  for (int64_t j = 0; j < n; ++j) {
    T* u = a[j];
    const int64_t begin = batch_start<T>(j), end = a.length;
    combine(u, T{1}, u, -v[j], w, begin, end);
    combine(u, T{1}, u, -w[j], v, begin, end);
    diagonal[j] = u[j];
    if (j + 1 == n) break;
    beside[j] = make(u, end, j + 1, taus[j]);

    clear(y, begin, end);
    along_rows[j] = 0;
    int64_t i = j + 1;
    for (; i % group != 0 && i < n; ++i) sweep_symmetric<1>(a, i, v, w, u, y, along_rows);
    for (; i < n; i += group) sweep_symmetric<group>(a, i, v, w, u, y, along_rows);
    combine(y, taus[j], y, taus[j], along_rows, begin, end);
    combine(w, T{1}, y, -taus[j] / 2 * dot(y, u, begin, end), u, begin, end);
    v = u;
  }
}

// What one step of a bidiagonalization does to each row after its own.
template <class T>
struct RectangleSweep {
  Rows<T> a;
  int64_t step;
  const T *u, *y;  // the last right reflection, still to be applied, is A -= u y'
  T tau;           // of the left reflection in row `step`
  T* column;       // takes what that leaves at `step` in each row
  T* weighted;     // and the sum of the rows, each times that element

  template <int rows>
  XTAPE_INLINE void run(int64_t first) const {
    const Rows<T> block = a.from(first);
    const T* v = a[step];
    const T* const pending = y;
    T* const total = weighted;
    const int64_t begin = batch_start<T>(step);
    T owed[rows], shares[rows], heads[rows];
    for (int i = 0; i < rows; ++i) owed[i] = -u[first + i];
    sum_rows(begin, block.length, shares, [&](int64_t at, Batch<T>* partial) {
      const Batch<T> ys = load(pending + at), vs = load(v + at);
      for (int i = 0; i < rows; ++i) {
        const Batch<T> x = mul_add(ys, owed[i], load(block[i] + at));
        store(block[i] + at, x);
        partial[i] = mul_add(x, vs, partial[i]);
      }
    });
    for (int i = 0; i < rows; ++i) {
      shares[i] *= -tau;
      column[first + i] = heads[i] = block[i][step] + shares[i];
    }
    for (int64_t at = begin; at < block.length; at += lanes<T>) {
      const Batch<T> vs = load(v + at);
      Batch<T> sum = load(total + at);
      for (int i = 0; i < rows; ++i) {
        const Batch<T> x = mul_add(vs, shares[i], load(block[i] + at));
        store(block[i] + at, x);
        sum = mul_add(x, heads[i], sum);
      }
      store(total + at, sum);
    }
  }
};

template <class T>
void bidiagonalize(Rows<T> a, int64_t k, double* diagonal, double* beside, T* taus, Rows<T> right,
                   T* right_taus, Rows<T> work) {
  T *y = work[0], *weighted = work[1];
  const T* u = y;  // zeros: no step is waiting to be finished
  for (int64_t j = 0; j < k; ++j) {
    diagonal[j] = make(a[j], a.length, j, taus[j]);
    if (j + 1 == k) break;
    const int64_t begin = batch_start<T>(j), end = a.length;
    const RectangleSweep<T> sweep{a, j, u, y, taus[j], right[j], weighted};
    sweep.template run<1>(j + 1);
    clear(weighted, begin, end);  // the row that meets the 1 of the right v is added apart
    int64_t i = j + 2;
    for (; i + group <= k; i += group) sweep.template run<group>(i);
    for (; i < k; ++i) sweep.template run<1>(i);

    const T head = right[j][j + 1];
    T& tau = right_taus[j];
    const T left = make(right[j], right.length, j + 1, tau);
    beside[j] = left;
    combine(y, tau, a[j + 1], tau == 0 ? 0 : tau / (head - left), weighted, begin, end);
    combine(a[j + 1], T{1}, a[j + 1], T{-1}, y, begin, end);
    u = right[j];
  }
}

using Doubles = Batch<double>;

// How far the poles with these values lie above that of `origin`.
XTAPE_INLINE Doubles above(const Poles& poles, Doubles values, double origin) {
  return poles.squared ? (values - origin) * (values + origin) : values - origin;
}

SecularSums sums(const Poles& poles, const double* weights, double origin, double offset) {
  const Doubles zero(0.0);
  Doubles low = zero, high = zero, low_slope = zero, high_slope = zero;
  for (int64_t at = 0; at < poles.count; at += lanes<double>) {
    const Doubles inverse = Doubles(1.0) / (above(poles, load(poles.values + at), origin) - offset);
    const Doubles term = load(weights + at) * inverse;
    const Doubles negative = xsimd::min(term, zero), positive = xsimd::max(term, zero);
    low += negative;
    high += positive;
    low_slope = mul_add(negative, inverse, low_slope);
    high_slope = mul_add(positive, inverse, high_slope);
  }
  return {sum_lanes(low), sum_lanes(high), sum_lanes(low_slope), sum_lanes(high_slope)};
}

// Loewner's formula. The roots interlace the poles, which keeps each partial product in range.
void exact_weights(const Poles& poles, const double* origins, const double* offsets,
                   double* weights) {
  const Doubles one(1.0);
  for (int64_t at = 0; at < poles.count; at += lanes<double>) {
    const Doubles values = load(poles.values + at);
    Doubles product = one;
    for (int64_t i = 0; i < poles.count; ++i) {
      const Doubles gap = above(poles, values, poles.values[i]);
      product *= (above(poles, values, origins[i]) - offsets[i]) /
                 xsimd::select(gap == Doubles(0.0), one, gap);
    }
    store(weights + at, xsimd::abs(product));
  }
}

void quotients(const Poles& poles, const double* z, double origin, double offset, double* out,
               double* squares) {
  Doubles plain(0.0), scaled(0.0);
  for (int64_t at = 0; at < poles.count; at += lanes<double>) {
    const Doubles values = load(poles.values + at);
    const Doubles quotient = load(z + at) / (above(poles, values, origin) - offset);
    store(out + at, quotient);
    plain = mul_add(quotient, quotient, plain);
    scaled = mul_add(quotient * values, quotient * values, scaled);
  }
  squares[0] = sum_lanes(plain);
  squares[1] = sum_lanes(scaled);
}

template <class T>
constexpr ReflectionKernels<T> kernels_of = {make<T>, reflect<T>, rotate<T>, tridiagonalize<T>,
                                             bidiagonalize<T>};

}  // namespace

const OrthogonalKernels& orthogonal_kernels() {
  static constexpr OrthogonalKernels table = {{kernels_of<float>, kernels_of<double>},
                                              {sums, exact_weights, quotients}};
  return table;
}

}  // namespace xtape::kernels::XTAPE_ISA
