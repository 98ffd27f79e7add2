// Vectors of any width, which clang maps to SSE, AVX2, AVX-512 or NEON. A scalar is a vector of one.
#define INLINE __attribute__((always_inline))
#define UNROLL _Pragma("clang loop unroll(full)")

template <class T, int N> using Vec = T __attribute__((ext_vector_type(N)));

INLINE inline long least(long a, long b) { return a < b ? a : b; }
// The divisor is a size, which is 0 only in a tensor that has no elements.
INLINE inline long quotient(unsigned long a, unsigned long b) { return a / (b + !b); }
INLINE inline long floor_quotient(long a, long b) { return a < 0 ? ~quotient(~a, b) : quotient(a, b); }

template <class T> INLINE Vec<T, 1> scalar(T x) { return x; }
template <int N, class T> INLINE Vec<T, N> splat(Vec<T, 1> x) { return x[0]; }

template <class To, class T, int N> INLINE Vec<To, N> convert(Vec<T, N> x) {
  return __builtin_convertvector(x, Vec<To, N>);
}
template <class To, class T, int N> INLINE Vec<To, N> reinterpret(Vec<T, N> x) {
  return __builtin_bit_cast(Vec<To, N>, x);
}
template <class T, int N> INLINE auto as_unsigned(Vec<T, N> x) { return convert<__make_unsigned(T)>(x); }

// A boolean is an int of 0 or -1, whatever was compared.
template <class T, int N> INLINE Vec<int, N> mask(Vec<T, N> truth) { return convert<int>(truth); }
template <class T, int N> INLINE Vec<T, N> select(Vec<int, N> truth, Vec<T, N> a, Vec<T, N> b) {
  return __builtin_convertvector(truth, decltype(a == b)) ? a : b;
}

// In the functions below, only the first `count` lanes touch memory.
template <int N, class F> INLINE auto gather(long count, F element) {
  Vec<decltype(element(0)), N> x = {};
  UNROLL for (long lane = 0; lane < N; lane++) if (lane < count) x[lane] = element(lane);
  return x;
}
template <int N, class T> INLINE Vec<T, N> load(const T *from, long count = N) {
  if (count < N) return gather<N>(count, [&](long lane) INLINE { return from[lane]; });
  Vec<T, N> x;
  __builtin_memcpy_inline(&x, from, sizeof x);
  return x;
}
template <class T, int N> INLINE void store(T *to, Vec<T, N> x, long count = N) {
  if (count == N) return __builtin_memcpy_inline(to, &x, sizeof x), void();
  UNROLL for (long lane = 0; lane < N; lane++) if (lane < count) to[lane] = x[lane];
}
template <class T, int N> INLINE Vec<T, N> first_lanes(long count, Vec<T, N> x, Vec<T, N> others) {
  const auto lanes = gather<N>(N, [](long lane) INLINE { return int(lane); });
  return count == N ? x : select(mask(lanes < int(count)), x, others);
}

// Padding is read from here, which takes no branch.
alignas(64) static const char NOTHING[512] = {};
template <class T> INLINE const T *guarded(bool is_inside, const T *from) {
  return __builtin_unpredictable(is_inside) ? from : (const T *)NOTHING;
}

// The body gets each vector's number and count. The last one is short unless the extent is WHOLE.
template <int N, bool WHOLE, class F> INLINE void each_vector(long first, long last, long extent, F body) {
  const long full = WHOLE ? last : least(last, extent / N);
  _Pragma("nounroll") for (long number = first; number < full; number++) body(number, N);
  if constexpr (!WHOLE)
    if (first <= full && full < last) body(full, extent % N);
}

// All lanes combined into one.
template <class T, int N, class F> INLINE Vec<T, 1> across(Vec<T, N> x, F combine) {
  if constexpr (N == 1) return x;
  else if constexpr (N == 2) return combine(scalar<T>(x[0]), scalar<T>(x[1]));
  else return across(combine(Vec<T, N / 2>(x.lo), Vec<T, N / 2>(x.hi)), combine);
}
