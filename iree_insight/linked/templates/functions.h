// The functions of a layer's arithmetic. Each is good to about 4 parts in 10^7.
template <int N> using Floats32 = Vec<float, N>;

// These two give `b` where `a` is NaN.
template <class V> INLINE V at_least(V a, V b) { return a > b ? a : b; }
template <class V> INLINE V at_most(V a, V b) { return a < b ? a : b; }
// These two pass over a NaN, and the next two keep it.
template <class V> INLINE V larger(V a, V b) { return b != b ? a : at_least(a, b); }
template <class V> INLINE V smaller(V a, V b) { return b != b ? a : at_most(a, b); }
template <class V> INLINE V maximum(V a, V b) { return b != b ? b : at_least(b, a); }
template <class V> INLINE V minimum(V a, V b) { return b != b ? b : at_most(b, a); }
template <class V> INLINE V clamp(V x, float low, float high) { return at_most(V(high), at_least(V(low), x)); }

template <class V> INLINE V square_root(V x) { return __builtin_elementwise_sqrt(x); }

template <class V> INLINE V round_to_even(V x) {
#if defined(__SSE4_1__) || defined(__aarch64__)
  return __builtin_elementwise_roundeven(x);
#else
  const V size = __builtin_elementwise_abs(x);
  return size < 0x1p23f ? __builtin_elementwise_copysign(size + 0x1p23f - 0x1p23f, x) : x;
#endif
}
template <class V> INLINE V round_down(V x) {
  const V nearest = round_to_even(x);
  return nearest > x ? nearest - 1.0f : nearest;
}
template <class V> INLINE V round_up(V x) { return -round_down(-x); }

template <int N> INLINE Floats32<N> from_bf16(Vec<short, N> bits) {
  return reinterpret<float>(convert<int>(bits) << 16);
}
template <int N> INLINE Floats32<N> from_f16(Vec<short, N> bits) {
  return convert<float>(reinterpret<_Float16>(bits));
}

// Some CPUs with AVX2 take twice as long to extend bytes as to shuffle each to the top of its lane.
template <int N> INLINE Floats32<N> from_high_byte(Vec<signed char, N> bytes) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  if constexpr (N >= 8) {
    const auto places = gather<8>(8, [](long lane) INLINE { return int(lane << 24 | 0x808080); });
    Vec<int, 8> parts[N / 8];
    UNROLL for (int part = 0; part < N / 8; part++) {
      const Vec<long, 4> repeated = ((const long *)&bytes)[part];
      asm("vpshufb %2, %1, %0" : "=x"(parts[part]) : "x"(repeated), "x"(places));
    }
    return convert<float>(__builtin_bit_cast(Vec<int, N>, parts));
  }
#endif
  return convert<float>(convert<int>(bytes) << 24);
}

// The coefficients go from the constant term up.
template <class V, class... Higher> INLINE V polynomial(V x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) return V(constant);
  else return polynomial(x, higher...) * x + constant;
}

// e^x is 2^(n-1) * 2e^r. Adding `shifter` rounds n, and leaves the exponent of 2^(n-1) in the low bits.
template <int N> INLINE Floats32<N> exponential(Floats32<N> x) {
  constexpr float shifter = 0x1.8p23f + 126;
  x = clamp(x, -87.5f, 89.0f);
  const auto shifted = x * 1.44269504f + shifter, n = shifted - shifter;
  const auto r = x - n * 0.693145752f - n * 1.42860677e-6f;
  return reinterpret<float>(reinterpret<int>(shifted) << 23) *
         polynomial(r, 2.0f, 1.99999941f, 0.99998299f, 0.333352724f, 0.0837958626f, 0.0165806284f);
}

// x is 2^n * m, with m within a factor of sqrt(2) of 1. Then log m is 2 atanh((m - 1) / (m + 1)).
template <int N> INLINE Floats32<N> logarithm(Floats32<N> x) {
  using V = Floats32<N>;
  const auto n = (reinterpret<int>(x) - 0x3f3504f3) >> 23;
  const V m = reinterpret<float>(reinterpret<int>(x) - (n << 23)), t = (m - 1.0f) / (m + 1.0f);
  const V y = convert<float>(n) * 0.693147181f + t * polynomial(t * t, 2.0f, 2.0f / 3, 2.0f / 5, 2.0f / 7, 2.0f / 9);
  return x == 0.0f ? V(-__builtin_inff()) : x < 0.0f ? V(__builtin_nanf("")) : x < __builtin_inff() ? y : x;
}

template <class V> INLINE V hyperbolic_tangent(V x) {
  x = clamp(x, -9.0f, 9.0f);
  const V s = x * x;
  return clamp(x * polynomial(s, 1.0f, 0.133810282f, 0.00349559099f, 2.06091245e-5f, 1.33547147e-8f) /
                   polynomial(s, 1.0f, 0.467143446f, 0.0258769933f, 3.2856394e-4f, 7.77658158e-7f),
               -1.0f, 1.0f);
}

template <class V> INLINE V error_function(V x) {
  x = clamp(x, -3.92f, 3.92f);
  const V s = x * x;
  return x * polynomial(s, 1.12837911f, 0.19040674f, 0.0527487658f, 3.76563007e-3f, 2.84883194e-4f, 2.05008746e-6f) /
         polynomial(s, 1.0f, 0.502076328f, 0.114109233f, 0.0149692427f, 1.162539e-3f, 3.80917409e-5f);
}
