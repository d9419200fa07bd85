#version 450
// A work-group runs one tile: a run of paths that all belong to one batch. It writes the tile's sums to a row of its own.

#define FP64 $fp64
#define wide $wide
#define THREADS ${threads}u
#define BATCHES ${batches}u
#define NO_FAILURE 0xFFFFFFFFu
#define INFINITE uintBitsToFloat(0x7F800000u)
#define NOT_A_NUMBER uintBitsToFloat(0x7FC00000u)

layout(local_size_x = $threads) in;
layout(std430, binding = 1) readonly buffer Singles { float inputs_f32[]; };
layout(std430, binding = 2) readonly buffer Integers { int inputs_i32[]; };
layout(std430, binding = 3) buffer Rows { wide rows[]; };
layout(std430, binding = 4) buffer Outputs { wide outputs[]; };
layout(std430, binding = 5) buffer Scratch { uint scratch[]; };
// The lowest failing position, the check of some failing path, whether the driver cut a loop short, and the paths finished.
layout(std430, binding = 6) coherent buffer Failure { uint failure[]; };
layout(push_constant) uniform Launch {
  uint origin_low, origin_high, begin, end, rounds, tiles, slots, first_tile;
  uint $keys;
  bool adding;  // a second dispatch adds up the threads' sums, so that scratch memory need not be coherent
};

// Threads interleave their scratch memory, so that neighbours touch neighbouring addresses.
uint thread;
uint place(int word) { return uint(word) * gl_NumWorkGroups.x * THREADS + thread; }
uint load_uint(int offset, int index) { return scratch[place(offset / 4 + index)]; }
void store_uint(int offset, int index, uint x) { scratch[place(offset / 4 + index)] = x; }
#define load_int(offset, index) int(load_uint(offset, index))
#define load_bool(offset, index) bool(load_uint(offset, index))
#define load_float(offset, index) uintBitsToFloat(load_uint(offset, index))
#define store_int(offset, index, x) store_uint(offset, index, uint(x))
#define store_bool(offset, index, x) store_uint(offset, index, uint(x))
#define store_float(offset, index, x) store_uint(offset, index, floatBitsToUint(x))

uint multiply_high(uint a, uint b) { uint high, low; umulExtended(a, b, high, low); return high; }

bool is_nan(float x) { return (floatBitsToUint(x) & 0x7FFFFFFFu) > 0x7F800000u; }
bool finite(float x) { return (floatBitsToUint(x) & 0x7FFFFFFFu) < 0x7F800000u; }
float with_sign(float x, float y) {
  return uintBitsToFloat(floatBitsToUint(x) & 0x7FFFFFFFu | floatBitsToUint(y) & 0x80000000u);
}
float nearest_whole(float x) { return roundEven(x); }
float logarithm(float x) { return x < 0 ? NOT_A_NUMBER : log(x); }
float power_of_two(float k) { return intBitsToFloat(int(k) + 127 << 23); }
// Counting from the bits of sqrt(1/2) puts the mantissa in [sqrt(1/2), sqrt(2)).
float exponent(float x) { return float(floatBitsToInt(x) - 0x3F3504F3 >> 23); }
float mantissa(float x) { return intBitsToFloat((floatBitsToInt(x) - 0x3F3504F3 & 0x7FFFFF) + 0x3F3504F3); }

// Division need not be exact here, but a ratio of equal numbers must be 1.
#define FOR_BOTH_PRECISIONS(real) \
  bool ordered(real a, real b) { return !is_nan(a) && !is_nan(b); } \
  bool differ(real a, real b) { return !ordered(a, b) || a != b; } \
  real least(real a, real b) { return is_nan(b) || (!is_nan(a) && b < a) ? b : a; } \
  real most(real a, real b) { return is_nan(b) || (!is_nan(a) && b > a) ? b : a; } \
  real square_root(real x) { precise real root = sqrt(x); return x < 0 ? real(NOT_A_NUMBER) : root; } \
  real divide(real a, real b) { precise real ratio = a / b; return a == b && finite(a) && a != 0 ? real(1) : ratio; }

FOR_BOTH_PRECISIONS(float)

#if FP64
layout(std430, binding = 0) readonly buffer Doubles { double inputs_wide[]; };
double load_double(int offset, int index) {
  return packDouble2x32(uvec2(load_uint(offset, 2 * index), load_uint(offset, 2 * index + 1)));
}
void store_double(int offset, int index, double x) {
  store_uint(offset, 2 * index, unpackDouble2x32(x).x);
  store_uint(offset, 2 * index + 1, unpackDouble2x32(x).y);
}
uint top(double x) { return unpackDouble2x32(x).y; }
double with_top(double x, uint high) { return packDouble2x32(uvec2(unpackDouble2x32(x).x, high)); }
double hidden(double x) { return with_top(x, top(x) ^ rounds >> 31); }  // x, but the compiler cannot tell
bool is_nan(double x) { return (top(x) & 0x7FFFFFFFu | uint(unpackDouble2x32(x).x != 0u)) > 0x7FF00000u; }
bool finite(double x) { return (top(x) & 0x7FFFFFFFu) < 0x7FF00000u; }
double with_sign(double x, double y) { return with_top(x, top(x) & 0x7FFFFFFFu | top(y) & 0x80000000u); }
// Mesa's roundEven takes 5.5 to 5 in fp64.
double nearest_whole(double x) {
  precise double below = floor(x), rest = x - below, halved = below * 0.5lf;
  return with_sign(rest > 0.5lf || (rest == 0.5lf && halved != floor(halved)) ? below + 1.0lf : below, x);
}
double power_of_two(double k) { return with_top(0.0lf, uint(int(k) + 1023) << 20); }
int whole_exponent(double x) { return int(top(x) - 0x3FE6A09Eu - uint(unpackDouble2x32(x).x < 0x667F3BCDu)) >> 20; }
double exponent(double x) { return double(whole_exponent(x)); }
double mantissa(double x) { return with_top(x, top(x) - (uint(whole_exponent(x)) << 20)); }
FOR_BOTH_PRECISIONS(double)
#else
layout(std430, binding = 0) readonly buffer Halves { uint inputs_wide[]; };
#endif

// Each thread's scratch memory starts with its own copy of every sum.
#define SUM_BYTES ((int(slots) * (4 + 4 * FP64) + 63) / 64 * 64)
#define STAGE(slot, value) store_$wide(0, slot, value)
#define SCATTER(slot, value) STAGE(slot, load_$wide(0, slot) + wide(value))

$sums

// Returns the number of the check that fails.
uint run_path(uint position) {
  uint path_low = origin_low + position, path_high = origin_high + uint(path_low < origin_low);
  int output_row = int(position - begin) * $row_size;
$prologue
$lines
  return NO_FAILURE;
}

void run_tile(uint first) {
  thread = gl_GlobalInvocationID.x;
  uint position = first + gl_LocalInvocationID.x * BATCHES, finished = 0u;
  for (int i = 0; position < end && i < int(slots); i++) STAGE(i, wide(0));
$prologue
$open_sums
  uint last = failure[0] != NO_FAILURE ? 0u : min(position + rounds * THREADS * BATCHES, end);
  for (position += position < begin ? THREADS * BATCHES : 0u; position < last; position += THREADS * BATCHES) {
    uint check = run_path(position);
    if (check != NO_FAILURE) {
      if (atomicMin(failure[0], position) == NO_FAILURE) {
        failure[1] = check;
        failure[4] = position;
      }
      break;
    }
    finished++;
  }
  if (finished > 0u) atomicAdd(failure[3], finished);
$close_sums
}

void add_threads(uint tile, uint first) {
  for (uint i = gl_LocalInvocationID.x; i < slots; i += THREADS) {
    wide total = wide(0);
    for (uint peer = 0u; peer < THREADS && first + peer * BATCHES < end; peer++) {
      thread = gl_WorkGroupID.x * THREADS + peer;
      total += load_$wide(0, int(i));
    }
    rows[tile * slots + i] = total;
  }
}

void main() {
  uint tile = first_tile + gl_WorkGroupID.x;
  uint first = tile / BATCHES * rounds * THREADS * BATCHES + tile % BATCHES;
  if (adding) add_threads(tile, first);
  else run_tile(first);
  // Mesa's software driver silently ends every loop after 65,535 trips in all. This loop then ends early too.
  uint trips = 0u;
  for (uint bits = rounds << 2; bits > 0u; bits >>= 1) trips++;
  if (trips < 3u) failure[2] = 0u;
}
