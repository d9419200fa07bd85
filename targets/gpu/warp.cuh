// How threads that can add reals atomically share that work. Each falls back on one atomic sum for each term.

// Adds up each staged slot over the threads, in a fixed order.
static __device__ __noinline__ void add_staged(wide *staged, const int *staged_slots, int count, wide *row) {
  const int helpers = THREADS / STAGED;
  const int which = threadIdx.x / helpers, part = threadIdx.x % helpers;
  wide *numbers = staged + which * THREADS;
  __syncthreads();
  if (which < count)
    for (int i = 1; i < STAGED; i++) numbers[part] += numbers[part + i * helpers];
  __syncthreads();
  if (which < count && part == 0) {
    wide total = 0;
    for (int i = 0; i < helpers; i++) total += numbers[i];
    row[staged_slots[which]] = total;
  }
  __syncthreads();
}

#define STAGE(slot, value) \
  staged[staged_count * THREADS + threadIdx.x] = value; \
  if (threadIdx.x == 0) staged_slots[staged_count] = slot; \
  if (++staged_count == STAGED) { add_staged(staged, staged_slots, STAGED, row); staged_count = 0; }
// Shared memory has no atomic sum of reals, and a loop of compare-and-swap there is slower than this.
#ifdef __CUDA_ARCH__
// A predicate, since a branch would keep the trips of an unrolled loop from overlapping.
#define SCATTER(slot, value) \
  asm volatile("{.reg .pred p; setp.ne.u32 p, %2, 0; @p red.global.add.f64 [%0], %1;}" \
               :: "l"(row + (slot)), "d"((wide)value), "r"((unsigned)(value != 0)))
#else
#define SCATTER(slot, value) if (value != 0) atomicAdd(row + (slot), (wide)value)
#endif

// Adds `terms[i]` to slot `base + step * i`. Atomic sums to one slot wait for each other, so a warp whose threads all
// have the same slots adds its terms first. In each exchange a thread keeps half of its slots, and hands over the rest.
template <int count> DEVICE void add_together(wide *row, int base, int step, const real (&terms)[count]) {
#if __CUDA_ARCH__ >= 700
  int same = 0;
  if (__activemask() == ~0u) __match_all_sync(~0u, base, &same);
  if (same) {
    constexpr int padded = count > 16 ? 32 : count > 8 ? 16 : count > 4 ? 8 : count > 2 ? 4 : count;
    real held[padded];
#pragma unroll
    for (int i = 0; i < padded; i++) held[i] = i < count ? terms[i] : 0;
#pragma unroll
    for (int half = padded / 2; half; half /= 2) {
      const bool is_upper = threadIdx.x & half;
#pragma unroll
      for (int i = 0; i < padded / 2; i++)
        if (i < half) {
          const real kept = is_upper ? held[i + half] : held[i], handed = is_upper ? held[i] : held[i + half];
          held[i] = kept + __shfl_xor_sync(~0u, handed, half);
        }
    }
#pragma unroll
    for (int distance = padded; distance < 32; distance *= 2) held[0] += __shfl_xor_sync(~0u, held[0], distance);
    const int lane = threadIdx.x % 32;
    const real total = lane < count ? held[0] : 0;
    SCATTER(base + step * lane, total);
    return;
  }
#endif
#pragma unroll
  for (int i = 0; i < count; i++) SCATTER(base + step * i, terms[i]);
}

// Copies an array of the inputs to shared memory.
#if defined(__CUDA_ARCH__) || defined(__HIP__)
extern __shared__ __align__(16) real cache[];
#else
static real cache[1 << 14];
#endif
#define CACHE(name, offset, size, element) \
  real *const name = cache + offset; \
  for (int i = threadIdx.x; i < size; i += THREADS) name[i] = element; \
  __syncthreads()

// For each warp, the two vectors of a tile of an outer product, as [element][thread]. The padding keeps rows in
// different banks. Once its paths have ended, a work-group stages its sums in the same memory.
struct alignas(16) Pack { real numbers[16 / sizeof(real)]; };
constexpr int PACKED = 16 / sizeof(real), PITCH = 32 + PACKED;
__shared__ __align__(16) union {
  real vectors[THREADS / 32][$outer_rows][PITCH];
  wide staged[STAGED * THREADS];
} common;

// One of 32 parts of a tile of an outer product: every fourth row, and every eighth column.
template <int height, int width> struct Tile {
  static constexpr int down = (height + 3) / 4, across = (width + 7) / 8;
  real totals[down][across];

  __device__ __forceinline__ void add_to(
      wide *row, int base, int row_stride, int column_stride, int rows, int columns, int top, int first, int part) {
#pragma unroll
    for (int k = 0; k < down * across; k++) {
      const int i = part / 8 + k / across * 4, j = part % 8 + k % across * 8;
      const bool is_inside = i < height && j < width && top + i < rows && first + j < columns;
      const real total = is_inside ? totals[k / across][k % across] : 0;
      SCATTER(base + (top + i) * row_stride + (first + j) * column_stride, total);
    }
  }

  // Adds the products of all 32 threads' vectors.
  __device__ __forceinline__ void multiply(real (*lefts)[PITCH], int part) {
    real(*mine)[PITCH] = lefts + part / 8, (*theirs)[PITCH] = lefts + 4 * down + part % 8;
#pragma unroll 2
    for (int path = 0; path < 32; path += PACKED) {
      Pack b[across];
#pragma unroll
      for (int j = 0; j < across; j++) b[j] = *(Pack *)&theirs[8 * j][path];
#pragma unroll
      for (int i = 0; i < down; i++) {
        const Pack a = *(Pack *)&mine[4 * i][path];
#pragma unroll
        for (int k = 0; k < PACKED * across; k++)
          totals[i][k % across] = fma(a.numbers[k / across], b[k % across].numbers[k / across], totals[i][k % across]);
      }
    }
  }
};

// Adds `left(k * rows + i) * right(k * columns + j)`, for each k below `copies`, to the slot
// `base + i * row_stride + j * column_stride`, a tile at a time. The threads that are here together each take a part of
// the tile, and sum it over all their paths. If it `keeps` its parts, a whole warp leaves them in `tile`.
template <bool keeps, int height, int width, class Left, class Right>
DEVICE void add_outer(
    Tile<height, width> &tile, wide *row, int base, int row_stride, int column_stride, int rows, int columns, int copies,
    Left left, Right right) {
#if __CUDA_ARCH__ >= 700
  const unsigned peers = __match_any_sync(__activemask(), (u64)copies << 32 | base), lane = threadIdx.x % 32;
  real(*lefts)[PITCH] = common.vectors[threadIdx.x / 32], (*rights)[PITCH] = lefts + 4 * tile.down;
  const auto stage = [&](int top, int first, int k) {
    // No load is conditional and all come first, so that their waits overlap. What lies past an edge is never added.
    real loaded[height + width];
#pragma unroll
    for (int i = 0; i < height; i++) loaded[i] = left(k * rows + (rows % height ? min(top + i, rows - 1) : top + i));
#pragma unroll
    for (int j = 0; j < width; j++)
      loaded[height + j] = right(k * columns + (columns % width ? min(first + j, columns - 1) : first + j));
    __syncwarp(peers);
#pragma unroll
    for (int i = 0; i < height; i++) lefts[i][lane] = loaded[i];
#pragma unroll
    for (int j = 0; j < width; j++) rights[j][lane] = loaded[height + j];
    __syncwarp(peers);
  };
#pragma unroll 1
  for (int top = 0; top < rows; top += height)
#pragma unroll 1
    for (int first = 0; first < columns; first += width) {
      if (peers == ~0u && !keeps) tile = {};
#pragma unroll 1
      for (int k = 0; k < copies; k++) {
        stage(top, first, k);
        if (peers == ~0u) {
          tile.multiply(lefts, lane);
          continue;
        }
        const int count = __popc(peers);
#pragma unroll 1
        for (int place = __popc(peers & ((1u << lane) - 1)); place < height * width; place += count) {
          const int i = place / width, j = place % width;
          real total = 0;
          for (unsigned rest = peers; rest; rest &= rest - 1) total += lefts[i][__ffs(rest) - 1] * rights[j][__ffs(rest) - 1];
          if (top + i < rows && first + j < columns) SCATTER(base + (top + i) * row_stride + (first + j) * column_stride, total);
        }
      }
      if (peers == ~0u && !keeps) tile.add_to(row, base, row_stride, column_stride, rows, columns, top, first, lane);
    }
  __syncwarp(peers);
#else
  for (int k = 0; k < copies; k++)
    for (int i = 0; i < rows; i++)
      for (int j = 0; j < columns; j++) {
        const real term = left(k * rows + i) * right(k * columns + j);
        SCATTER(base + i * row_stride + j * column_stride, term);
      }
#endif
}
