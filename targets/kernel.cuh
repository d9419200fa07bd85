// A work-group runs one tile at a time: a run of paths that all belong to one batch. It writes the tile's
// sums to a row of its own, and `add_tiles` adds the rows in order, so how launches are cut changes no bit.

typedef $real real;
typedef unsigned long long u64;

#define THREADS $threads
#define BATCHES $batches
#define POOL $pool  // slots of scattered sums that are kept in shared memory
#define STAGED 8    // slots that the threads add up together in one go
#define NO_FAILURE 0xFFFFFFFFFFFFFFFFull
#define INFINITE __int_as_float(0x7F800000)
#define NOT_A_NUMBER __int_as_float(0x7FC00000)
#define DEVICE static __device__ __forceinline__

DEVICE float power_of_twof(float k) { return __int_as_float(__float_as_int(k + 8388735.0f) << 23); }
DEVICE double power_of_two(double k) { return __hiloint2double(__double2loint(k + 4503599627371519.0) << 20, 0); }

// Counting from the bits of sqrt(1/2) puts the mantissa in [sqrt(1/2), sqrt(2)).
DEVICE int shifted_bitsf(float x) { return __float_as_int(x) - 0x3F3504F3; }
DEVICE long long shifted_bits(double x) { return __double_as_longlong(x) - 0x3FE6A09E667F3BCDll; }
DEVICE float exponentf(float x) { return (float)(shifted_bitsf(x) >> 23); }
DEVICE double exponent(double x) { return (double)(int)(shifted_bits(x) >> 52); }
DEVICE float mantissaf(float x) { return __int_as_float((shifted_bitsf(x) & 0x7FFFFF) + 0x3F3504F3); }
DEVICE double mantissa(double x) {
  return __longlong_as_double((shifted_bits(x) & 0xFFFFFFFFFFFFFll) + 0x3FE6A09E667F3BCDll);
}

// The hardware's logarithm may stray above 0 just below 1.
DEVICE float draw_radiusf(float word) { return sqrtf(fabsf(1.38629436f * __log2f(fmaf(word, 0x1p-32f, 0x1p-33f)))); }
// Half a turn less than the draw's angle: the hardware's sine is accurate within [-pi, pi].
DEVICE float draw_anglef(float word) { return fmaf(word, 6.28318531f * 0x1p-32f, -3.14159265f); }

// Adds up each staged slot over the threads, in a fixed order.
static __device__ __noinline__ void add_staged(double *staged, const int *staged_slots, int count, double *row) {
  const int helpers = THREADS / STAGED;
  const int which = threadIdx.x / helpers, part = threadIdx.x % helpers;
  double *numbers = staged + which * THREADS;
  __syncthreads();
  if (which < count)
    for (int i = 1; i < STAGED; i++) numbers[part] += numbers[part + i * helpers];
  __syncthreads();
  if (which < count && part == 0) {
    double total = 0;
    for (int i = 0; i < helpers; i++) total += numbers[i];
    row[staged_slots[which]] = total;
  }
  __syncthreads();
}

#define STAGE(slot, value) { \
    staged[staged_count * THREADS + threadIdx.x] = value; \
    if (threadIdx.x == 0) staged_slots[staged_count] = slot; \
    if (++staged_count == STAGED) { add_staged(staged, staged_slots, STAGED, row); staged_count = 0; } }
#define SCATTER_WIDE(slot, value) atomicAdd(row + (slot), (double)value)
#define SCATTER(slot, value) if (slot < POOL) atomicAdd(pool + (slot), (real)value); else SCATTER_WIDE(slot, value)
// Threads interleave their scratch memory, so that neighbours touch neighbouring addresses.
#define SCRATCH(type, offset, index) ((type *)(scratch + offset * all_threads))[index * all_threads + thread]
#define OUTPUT(size, index) outputs[(position - begin) * size + index]
#define FAIL(check) { atomicMin(failure, position << 24 | check); goto abandoned; }

// Position 0 is the path numbered `origin`, a multiple of BATCHES. Each thread of a tile runs `rounds` paths.
extern "C" __global__ void __launch_bounds__(THREADS) run_paths(
    const double *__restrict__ inputs_f64, const float *__restrict__ inputs_f32, const int *__restrict__ inputs_i32,
    double *rows, double *outputs, char *scratch, u64 *failure,
    u64 origin, u64 begin, u64 end, unsigned seed_low, unsigned seed_high, int rounds, int tiles, int slots) {
  __shared__ double staged[STAGED * THREADS];
  __shared__ int staged_slots[STAGED];
  __shared__ real pool[POOL];
  const u64 all_threads = (u64)gridDim.x * THREADS, thread = (u64)blockIdx.x * THREADS + threadIdx.x;
$prologue
  for (int tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    double *row = rows + (u64)tile * slots;
    int staged_count = 0;
    for (int i = threadIdx.x; i < min(slots, POOL); i += THREADS) pool[i] = 0;
    __syncthreads();
$open_sums
    u64 position = ((u64)(tile / BATCHES) * rounds * THREADS + threadIdx.x) * BATCHES + tile % BATCHES;
    const u64 tile_end = position + (u64)rounds * THREADS * BATCHES;
    const u64 last = *(volatile u64 *)failure != NO_FAILURE ? 0 : tile_end < end ? tile_end : end;
    for (position += position < begin ? THREADS * BATCHES : 0; position < last; position += THREADS * BATCHES) {
      const unsigned path_low = (unsigned)(origin + position), path_high = (unsigned)((origin + position) >> 32);
$body
    }
  abandoned:
$close_sums
    add_staged(staged, staged_slots, staged_count, row);
    if (POOL > 1)
      for (int i = threadIdx.x; i < min(slots, POOL); i += THREADS) row[i] += pool[i];
  }
}

// sums[slot, batch] += rows[tile, slot], over the tiles of each batch in order.
extern "C" __global__ void add_tiles(const double *__restrict__ rows, double *sums, int tiles, int slots) {
  const u64 cell = (u64)blockIdx.x * blockDim.x + threadIdx.x;
  if (cell >= (u64)slots * BATCHES) return;
  const u64 batch = cell / slots, slot = cell % slots;
  double total = sums[slot * BATCHES + batch];
  for (u64 tile = batch; tile < tiles; tile += BATCHES) total += rows[tile * slots + slot];
  sums[slot * BATCHES + batch] = total;
}
