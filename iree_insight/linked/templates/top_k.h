// The k largest or smallest of a row, in order, with their places. Of equals, the first is kept.
// Few elements beat the worst of those kept so far, so most are passed over a vector at a time.
template <bool LARGEST, class Place>
INLINE void top_k(auto element, long length, long k, float *values, Place *places) {
  constexpr int N = 16;
  // A NaN is the largest value, as in PyTorch. Otherwise nothing would pass one that was kept.
  auto above = [](auto a, auto b) INLINE { return (b == b) & ((a <= b) == 0); };
  auto beats = [&](auto a, float b) INLINE { return LARGEST ? above(a, decltype(a)(b)) : above(decltype(a)(b), a); };
  auto insert = [&](long place) INLINE {
    const float value = element(place);
    if (place >= k && !beats(value, values[k - 1])) return;
    long slot = least(place, k - 1);
    for (; slot > 0 && beats(value, values[slot - 1]); slot--)
      values[slot] = values[slot - 1], places[slot] = places[slot - 1];
    values[slot] = value, places[slot] = place;
  };
  long place = 0;
  for (; place < least(k, length); place++) insert(place);
  for (; place + N <= length; place += N) {
    const auto some = gather<N>(N, [&](long lane) INLINE { return element(place + lane); });
    auto lanes = __builtin_bit_cast(unsigned short, convert<bool>(beats(some, values[k - 1])));
    for (; lanes; lanes &= lanes - 1) insert(place + __builtin_ctz(lanes));
  }
  for (; place < length; place++) insert(place);
}
