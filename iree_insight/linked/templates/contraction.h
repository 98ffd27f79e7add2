// Matmuls and convolutions. A tile of sums stays in registers while a panel of weights streams by.
//
// Each row has one pointer for each tap of the window, which is null in the padding. So no image is
// padded or unfolded, and a tap that is padding for a whole tile is skipped.

// The three instructions. Each adds the products of two 32-bit words to a 32-bit sum.
struct Floats {
  using Word = float;
  template <class V> INLINE static V add(V sum, V a, V b) { return sum + a * b; }
};

#if defined(__AVX512VNNI__)
#define VNNI(name) name " %2, %1, %0"
#elif defined(__AVXVNNI__)
#define VNNI(name) "%{vex%} " name " %2, %1, %0"
#endif

struct Pairs { // A word is two 16-bit integers.
  using Word = int;
  template <int N> INLINE static Vec<int, N> add(Vec<int, N> sum, Vec<int, N> a, Vec<int, N> b) {
#if defined(VNNI)
    asm(VNNI("vpdpwssd") : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#elif defined(__AVX2__)
    asm("vpmaddwd %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
    sum += a;
    asm("" : "+v"(sum)); // Or LLVM reorders the additions of an unrolled loop, and spills.
    return sum;
#else
    return sum + (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16);
#endif
  }
};

struct Bytes { // A word is four bytes. On x86, those of `a` are unsigned.
  using Word = int;
  template <class V> INLINE static V add(V sum, V a, V b) {
#if defined(VNNI)
    asm(VNNI("vpdpbusd") : "+v"(sum) : "v"(a), "v"(b));
#elif defined(__ARM_FEATURE_DOTPROD)
    asm("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b));
#else
    static_assert(!sizeof(V), "This CPU has no dot product of bytes.");
#endif
    return sum;
  }
};

// A tap has DEPTH words, which lie STEP apart. Where either is 0, it is known only in the call.
template <class Instruction, int ROWS_, int VECTORS, int LANES, int TAPS_, long DEPTH, long STEP, bool PADDED>
struct Tile {
  using Word = typename Instruction::Word;
  using Sums = Vec<Word, LANES>[VECTORS];
  static constexpr int ROWS = ROWS_, TAPS = TAPS_, WIDTH = VECTORS * LANES, UNROLLED = 4;
  alignas(64) static constexpr Word PADDING[PADDED ? DEPTH : 1] = {};

  // Meanwhile it fetches memory that a later tile will need, from `ahead` on.
  __attribute__((noinline)) static void multiply(const void *const *table, long shift, const Word *panel, long depth,
                                                 long step, const char *ahead, long ahead_step, Sums *result) {
    depth = DEPTH ? DEPTH : depth, step = STEP ? STEP : step;
    Sums sums[ROWS];
    UNROLL for (int i = 0; i < ROWS; i++) UNROLL for (int j = 0; j < VECTORS; j++) sums[i][j] = 0;
    _Pragma("nounroll") for (int tap = 0; tap < TAPS; tap++, table += ROWS, panel += depth * WIDTH) {
      const Word *rows[ROWS], *weights = panel;
      long any = 0;
      UNROLL for (int i = 0; i < ROWS; i++) {
        any |= (long)table[i];
        rows[i] = PADDED && __builtin_unpredictable(!table[i]) ? PADDING : (const Word *)table[i] + shift;
      }
      if (PADDED && !any) continue;
      auto accumulate = [&](long k) INLINE {
        Sums right;
        UNROLL for (int j = 0; j < VECTORS; j++) right[j] = load<LANES>(weights + j * LANES);
        UNROLL for (int i = 0; i < ROWS; i++) {
          const Vec<Word, LANES> left = rows[i][k * step];
          UNROLL for (int j = 0; j < VECTORS; j++) sums[i][j] = Instruction::add(sums[i][j], left, right[j]);
          asm("" ::: "memory"); // Or LLVM loads the next row too early, and runs out of registers.
        }
        weights += WIDTH;
      };
      long k = 0;
      _Pragma("nounroll") for (; k + UNROLLED <= depth; k += UNROLLED, ahead += ahead_step) {
        __builtin_prefetch(ahead, 0, 2);
        UNROLL for (int u = 0; u < UNROLLED; u++) accumulate(k + u);
      }
      _Pragma("nounroll") for (; k < depth; k++) accumulate(k);
    }
    UNROLL for (int i = 0; i < ROWS; i++) UNROLL for (int j = 0; j < VECTORS; j++) result[i][j] = sums[i][j];
  }
};

// The first row of one of so many blocks, each of which is whole tiles.
INLINE inline long block_start(long block, long rows, long blocks, long tile) {
  return least(quotient((rows + tile - 1) / tile * block, blocks) * tile, rows);
}

// At most BLOCK rows, times some panels. So many lie `in_a_row`, and each is fetched during the last.
// Nothing beyond them is fetched, since that is slow where no memory is mapped.
//   locate(row, taps) writes the row's pointer for each tap, ROWS apart.
//   shift(panel) is how far the panel's group lies from those pointers.
//   weights(panel) is the packed panel.
//   finish(panel, top, bottom, sums) takes the sums of those rows.
template <class T, int BLOCK>
INLINE void contract(long first_row, long rows, long first_panel, long last_panel, long in_a_row, long depth,
                     long step, auto locate, auto shift, auto weights, auto finish) {
  const long tiles = (rows + T::ROWS - 1) / T::ROWS;
  const void *table[BLOCK / T::ROWS][T::TAPS * T::ROWS];
  for (long tile = 0; tile < tiles; tile++)
    _Pragma("nounroll") for (long i = 0; i < T::ROWS; i++) // The last tile repeats its last row.
      locate(first_row + least(tile * T::ROWS + i, rows - 1), table[tile] + i);
  const long fetches = T::TAPS * (depth / T::UNROLLED), bytes = T::TAPS * depth * T::WIDTH * 4;
  const long pace = least(quotient(bytes, tiles * fetches), 64);
  _Pragma("nounroll") for (long panel = first_panel; panel < last_panel; panel++) {
    const auto *packed = (const typename T::Word *)weights(panel);
    const long ahead_step = panel + 1 < in_a_row ? pace : 0;
    _Pragma("nounroll") for (long tile = 0; tile < tiles; tile++) {
      typename T::Sums sums[T::ROWS];
      const char *ahead = (const char *)packed + (ahead_step ? bytes + tile * fetches * ahead_step : 0);
      T::multiply(table[tile], shift(panel), packed, depth, step, ahead, ahead_step, sums);
      const long top = first_row + tile * T::ROWS;
      finish(panel, top, least(top + T::ROWS, first_row + rows), sums);
    }
  }
}
