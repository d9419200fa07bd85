// A work-group runs one tile at a time: a run of paths that all belong to one batch. It writes the tile's
// sums to a row of its own, and `add_tiles` adds the rows in order, so how launches are cut changes no bit.

typedef $real real;
typedef $wide wide;  // of sums and outputs
typedef unsigned long long u64;

#define FP64 $fp64
#define ATOMICS $atomics  // whether reals can be added atomically
#define THREADS $threads
#define BATCHES $batches
#define STAGED 8  // slots that the threads add up together in one go
#define NO_FAILURE 0xFFFFFFFFu
#define INFINITE __int_as_float(0x7F800000)
#define NOT_A_NUMBER __int_as_float(0x7FC00000)
#define DEVICE static __device__ __forceinline__
// Marks a pointer into the device's memory, which OpenCL needs to know.
#define IN_GLOBAL
#ifndef PIECE  // a kernel for one piece defines it as that number
#define PIECE(given) given
#endif

// Counting from the bits of sqrt(1/2) puts the mantissa in [sqrt(1/2), sqrt(2)).
DEVICE float power_of_twof(float k) { return __int_as_float(__float_as_int(k + 8388735.0f) << 23); }
DEVICE int shifted_bitsf(float x) { return __float_as_int(x) - 0x3F3504F3; }
DEVICE float exponentf(float x) { return (float)(shifted_bitsf(x) >> 23); }
DEVICE float mantissaf(float x) { return __int_as_float((shifted_bitsf(x) & 0x7FFFFF) + 0x3F3504F3); }

#if FP64
typedef double wide_input;
#define ROOT_HALF 0x3FE6A09E667F3BCDul
DEVICE u64 bits_of(double x) { return (u64)__double_as_longlong(x); }
DEVICE double power_of_two(double k) { return __longlong_as_double(bits_of(k + 4503599627371519.0) << 52); }
DEVICE double exponent(double x) { return (double)((int)((bits_of(x) - ROOT_HALF) >> 32) >> 20); }
DEVICE double mantissa(double x) { return __longlong_as_double(((bits_of(x) - ROOT_HALF) << 12 >> 12) + ROOT_HALF); }
#else
typedef unsigned wide_input;  // the halves of an fp64 number
#endif

// These pass a NaN on.
#if __CUDA_ARCH__ >= 800
DEVICE float leastf(float a, float b) { asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
DEVICE float mostf(float a, float b) { asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
#else
DEVICE float leastf(float a, float b) { return b != b || b < a ? b : a; }
DEVICE float mostf(float a, float b) { return b != b || b > a ? b : a; }
#endif

// The usual division and root check for rare operands, and their branches keep apart work that could overlap.
#if FP64 && defined(__CUDA_ARCH__)
DEVICE double tame_div(double a, double b) {
  double inverse;
  asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(inverse) : "d"(b));
  const double error = fma(-b, inverse, 1.0), ratio = a * inverse;
  return fma(ratio, fma(error, error, error), ratio);
}
DEVICE double tame_sqrt(double x) {
  double inverse;
  asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(inverse) : "d"(x));
  const double root = x * inverse, error = fma(-root, inverse, 1.0);
  return fma(root * error, fma(error, 0.375, 0.5), root);
}
#else
#define tame_div(a, b) ((a) / (b))
#define tame_sqrt sqrt
#endif

// The hardware's logarithm may stray above 0 just below 1.
DEVICE float draw_radiusf(float word) { return sqrtf(fabsf(1.38629436f * __log2f(fmaf(word, 0x1p-32f, 0x1p-33f)))); }
DEVICE float draw_anglef(float word) { return word * (6.28318531f * 0x1p-32f); }

#if ATOMICS
$warp
#define SUM_BYTES 0

#ifdef __CUDA_ARCH__
// Instructions take their operands straight from constant memory, so these need no registers.
__constant__ double fixed_f64[$fixed_inputs];
__constant__ float fixed_f32[$fixed_inputs];
__constant__ int fixed_i32[$fixed_inputs];
// Written into an instruction, an fp64 number takes two more to assemble.
__constant__ double literals[] = {$literals};
#define LITERAL(position, number) literals[position]
// What the reverse pass stores would push the path's arrays out of the cache.
#define READ_ONCE(place) __ldcs(&place)
#define WRITE_ONCE(place, value) __stcs(&place, value)
#else
#define fixed_f64 inputs_wide
#define fixed_f32 inputs_f32
#define fixed_i32 inputs_i32
#define LITERAL(position, number) number
#define READ_ONCE(place) place
#define WRITE_ONCE(place, value) place = value
#endif
#else
// Scratch memory starts with each thread's own copy of every sum.
#define SUM_BYTES (int)((slots * sizeof(wide) + 63) / 64 * 64)
#define OWN_SUM(slot) ((IN_GLOBAL wide *)scratch)[(slot) * all_threads + thread]
#define STAGE(slot, value) OWN_SUM(slot) = value
#define SCATTER(slot, value) OWN_SUM(slot) += value
#endif
// The threads of a work-group interleave their buffers, so that neighbours touch neighbouring addresses.
#define SCRATCH(type, offset, index) \
  ((IN_GLOBAL type *)(buffers + (u64)(offset - SUM_BYTES) * THREADS) + threadIdx.x)[(long long)index * THREADS]
// `Report` in tiles.py names the words of `failure`.
#define FAIL(check) \
  if (atomicMin(failure, position) == NO_FAILURE) { failure[1] = check; failure[4] = position; } \
  goto abandoned

// Position 0 is the path numbered `origin`, a multiple of BATCHES. Each thread of a tile runs `rounds` paths.
extern "C" __global__ void __launch_bounds__(THREADS$residents) run_paths(
    IN_GLOBAL const wide_input *__restrict__ inputs_wide, IN_GLOBAL const float *__restrict__ inputs_f32,
    IN_GLOBAL const int *__restrict__ inputs_i32, IN_GLOBAL wide *rows, IN_GLOBAL wide *outputs,
    IN_GLOBAL char *scratch, IN_GLOBAL unsigned *failure, unsigned origin_low, unsigned origin_high, unsigned begin,
    unsigned end, unsigned rounds, unsigned tiles, unsigned slots, unsigned first_tile,
    $keys) {
#if ATOMICS
  wide *const staged = common.staged;
  __shared__ int staged_slots[STAGED];
#endif
  const u64 all_threads = (u64)gridDim.x * THREADS, thread = (u64)blockIdx.x * THREADS + threadIdx.x;
$prologue
  IN_GLOBAL char *buffers = scratch + SUM_BYTES * all_threads + (u64)blockIdx.x * THREADS * ($scratch_bytes - SUM_BYTES);
$sums
  unsigned finished = 0;
  for (unsigned tile = first_tile + blockIdx.x; tile < tiles; tile += gridDim.x) {
    IN_GLOBAL wide *row = rows + (u64)tile * slots;
    const unsigned first = tile / BATCHES * rounds * THREADS * BATCHES + tile % BATCHES;
    unsigned position = first + threadIdx.x * BATCHES;
    const bool busy = position < end;
#if ATOMICS
    int staged_count = 0;
#else
    for (unsigned i = 0; busy && i < slots; i++) OWN_SUM(i) = 0;
#endif
$open_sums
    const bool stopped = *(IN_GLOBAL volatile unsigned *)failure != NO_FAILURE;
    const unsigned last = stopped ? 0 : min(position + rounds * THREADS * BATCHES, end);
    for (position += position < begin ? THREADS * BATCHES : 0; position < last; position += THREADS * BATCHES) {
      const unsigned path_low = origin_low + position, path_high = origin_high + (path_low < origin_low);
      const u64 output_row = (u64)(position - begin) * $row_size;
$lines
      finished++;
    }
  abandoned:;
#if ATOMICS
    __syncthreads();
#endif
$close_sums
#if ATOMICS
    add_staged(staged, staged_slots, staged_count, row);
#endif
  }
  if (finished) atomicAdd(failure + 3, finished);
}

#if ATOMICS
// Adds rows[tile, slot] to sums[1, slot, batch], over the tiles of each batch in order. Where a block of paths
// starts, which is at layer `next_block` and every `block` layers after it, that moves to sums[0, slot, batch].
extern "C" __global__ void add_tiles(
    IN_GLOBAL const double *__restrict__ rows, IN_GLOBAL double *sums, unsigned tiles, unsigned slots,
    unsigned next_block, unsigned block) {
  const u64 cell = (u64)blockIdx.x * BATCHES + threadIdx.x, batch = cell / slots, slot = cell % slots;
  IN_GLOBAL double *closed = sums + slot * BATCHES + batch, *current = closed + (u64)slots * BATCHES;
  double before = *closed, total = *current;
  for (unsigned layer = 0; layer < tiles / BATCHES; layer++) {
    const bool starts = layer == next_block;
    before += starts ? total : 0.0;
    total = (starts ? 0.0 : total) + rows[((u64)layer * BATCHES + batch) * slots + slot];
    next_block += starts ? block : 0;
  }
  *closed = before;
  *current = total;
}
#else
// Adds up the threads' own sums, for work-groups that each ran one tile. It is a kernel of its own because
// PoCL can miscompile a barrier that follows a path.
extern "C" __global__ void add_threads(
    IN_GLOBAL const wide *scratch, IN_GLOBAL wide *rows, unsigned end, unsigned rounds, unsigned slots, unsigned first_tile) {
  const unsigned tile = first_tile + blockIdx.x, first = tile / BATCHES * rounds * THREADS * BATCHES + tile % BATCHES;
  for (unsigned slot = threadIdx.x; slot < slots; slot += THREADS) {
    wide total = 0;
    for (unsigned peer = 0; peer < THREADS && first + peer * BATCHES < end; peer++)
      total += scratch[((u64)slot * gridDim.x + blockIdx.x) * THREADS + peer];
    rows[(u64)tile * slots + slot] = total;
  }
}
#endif
