// The k largest or smallest of a row, in order, with their places. Of equals, the first is kept.
// Few elements beat the worst of those kept so far, so most take one comparison.
template <bool LARGEST, class Place>
INLINE void top_k(auto element, long length, long k, float *values, Place *places) {
  auto beats = [](float a, float b) INLINE { return LARGEST ? a > b : a < b; };
  for (long place = 0; place < length; place++) {
    const float value = element(place);
    if (place >= k && !beats(value, values[k - 1])) continue;
    long slot = least(place, k - 1);
    for (; slot > 0 && beats(value, values[slot - 1]); slot--)
      values[slot] = values[slot - 1], places[slot] = places[slot - 1];
    values[slot] = value, places[slot] = place;
  }
}
