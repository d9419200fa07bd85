// A work-group runs one tile: a run of paths that all belong to one batch. It writes the tile's sums to a row of its own.

const THREADS = ${threads}u;
const BATCHES = ${batches}u;
const NO_FAILURE = 0xFFFFFFFFu;

struct Launch {
  origin_low: u32, origin_high: u32, begin: u32, end: u32, rounds: u32, tiles: u32, slots: u32, first_tile: u32,
  $keys,
  zero: u32,
}

@group(0) @binding(0) var<storage, read> inputs_wide: array<u32>;  // the halves of the fp64 inputs
@group(0) @binding(1) var<storage, read> inputs_f32: array<f32>;
@group(0) @binding(2) var<storage, read> inputs_i32: array<i32>;
@group(0) @binding(3) var<storage, read_write> rows: array<f32>;
@group(0) @binding(4) var<storage, read_write> outputs: array<f32>;
@group(0) @binding(5) var<storage, read_write> scratch: array<u32>;
// The lowest failing position, the check of some failing path, whether the driver cut a loop short, and the paths finished.
@group(0) @binding(6) var<storage, read_write> failure: array<atomic<u32>>;
@group(0) @binding(7) var<uniform> launch: Launch;

// WGSL has no constant for these two.
var<private> INFINITE: f32;
var<private> NOT_A_NUMBER: f32;
var<private> all_threads: u32;
var<private> thread: u32;
var<private> SUM_BYTES: i32;

// Threads interleave their scratch memory, so that neighbours touch neighbouring addresses.
fn place(offset: i32, index: i32) -> u32 { return u32(offset / 4 + index) * all_threads + thread; }
fn load_u32(offset: i32, index: i32) -> u32 { return scratch[place(offset, index)]; }
fn load_i32(offset: i32, index: i32) -> i32 { return i32(load_u32(offset, index)); }
fn load_bool(offset: i32, index: i32) -> bool { return load_u32(offset, index) != 0u; }
fn load_f32(offset: i32, index: i32) -> f32 { return bitcast<f32>(load_u32(offset, index)); }
fn store_u32(offset: i32, index: i32, x: u32) { scratch[place(offset, index)] = x; }
fn store_i32(offset: i32, index: i32, x: i32) { store_u32(offset, index, u32(x)); }
fn store_bool(offset: i32, index: i32, x: bool) { store_u32(offset, index, u32(x)); }
fn store_f32(offset: i32, index: i32, x: f32) { store_u32(offset, index, bitcast<u32>(x)); }

fn multiply_high(a: u32, b: u32) -> u32 {
  let middle = (a >> 16u) * (b & 0xFFFFu) + (((a & 0xFFFFu) * (b & 0xFFFFu)) >> 16u);
  let other = (a & 0xFFFFu) * (b >> 16u) + (middle & 0xFFFFu);
  return (a >> 16u) * (b >> 16u) + (middle >> 16u) + (other >> 16u);
}

fn hidden(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) ^ launch.zero); }
fn is_nan(x: f32) -> bool { return (bitcast<u32>(x) & 0x7FFFFFFFu) > 0x7F800000u; }
fn finite(x: f32) -> bool { return (bitcast<u32>(x) & 0x7FFFFFFFu) < 0x7F800000u; }
fn ordered(a: f32, b: f32) -> bool { return !is_nan(a) & !is_nan(b); }
fn differ(a: f32, b: f32) -> bool { return !ordered(a, b) | (a != b); }
fn least(a: f32, b: f32) -> f32 { return select(a, b, is_nan(b) | (!is_nan(a) & (b < a))); }
fn most(a: f32, b: f32) -> f32 { return select(a, b, is_nan(b) | (!is_nan(a) & (b > a))); }
fn nearest_whole(x: f32) -> f32 { return round(x); }
fn square_root(x: f32) -> f32 { return select(sqrt(x), NOT_A_NUMBER, x < 0.0); }
fn logarithm(x: f32) -> f32 { return select(log(x), NOT_A_NUMBER, x < 0.0); }
// Division need not be exact here, but a ratio of equal numbers must be 1.
fn divide(a: f32, b: f32) -> f32 { return select(a / b, 1.0, (a == b) & finite(a) & (a != 0.0)); }
fn with_sign(x: f32, y: f32) -> f32 {
  return bitcast<f32>((bitcast<u32>(x) & 0x7FFFFFFFu) | (bitcast<u32>(y) & 0x80000000u));
}
fn power_of_two(k: f32) -> f32 { return bitcast<f32>((i32(k) + 127) << 23u); }
// Counting from the bits of sqrt(1/2) puts the mantissa in [sqrt(1/2), sqrt(2)).
fn exponent(x: f32) -> f32 { return f32((bitcast<i32>(x) - 0x3F3504F3) >> 23u); }
fn mantissa(x: f32) -> f32 { return bitcast<f32>(((bitcast<i32>(x) - 0x3F3504F3) & 0x7FFFFF) + 0x3F3504F3); }

// Each thread's scratch memory starts with its own copy of every sum.
fn STAGE(slot: i32, value: f32) { store_f32(0, slot, value); }
fn SCATTER(slot: i32, value: f32) { STAGE(slot, load_f32(0, slot) + value); }

$sums

// Returns the number of the check that fails.
fn run_path(position: u32) -> u32 {
  let path_low = launch.origin_low + position;
  let path_high = launch.origin_high + u32(path_low < launch.origin_low);
  let output_row = i32(position - launch.begin) * $row_size;
$prologue
$lines
  return NO_FAILURE;
}

@compute @workgroup_size($threads)
fn main(@builtin(global_invocation_id) invocation: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>) {
  INFINITE = bitcast<f32>(0x7F800000u | launch.zero);
  NOT_A_NUMBER = bitcast<f32>(0x7FC00000u | launch.zero);
  all_threads = groups.x * THREADS;
  thread = invocation.x;
  let tile = launch.first_tile + thread / THREADS;
  SUM_BYTES = (i32(launch.slots) * 4 + 63) / 64 * 64;
  let first = tile / BATCHES * launch.rounds * THREADS * BATCHES + tile % BATCHES;
  var position = first + thread % THREADS * BATCHES;
  var finished = 0u;
  for (var i = 0; position < launch.end && i < i32(launch.slots); i++) { STAGE(i, 0.0); }
$prologue
$open_sums
  let last = select(min(position + launch.rounds * THREADS * BATCHES, launch.end), 0u, atomicLoad(&failure[0]) != NO_FAILURE);
  for (position += select(0u, THREADS * BATCHES, position < launch.begin); position < last; position += THREADS * BATCHES) {
    let check = run_path(position);
    if (check != NO_FAILURE) {
      if (atomicMin(&failure[0], position) == NO_FAILURE) {
        atomicStore(&failure[1], check);
        atomicStore(&failure[4], position);
      }
      break;
    }
    finished++;
  }
  if (finished > 0u) { atomicAdd(&failure[3], finished); }
$close_sums
  storageBarrier();
  for (var i = thread % THREADS; i < launch.slots; i += THREADS) {
    var total = 0.0f;
    for (var peer = 0u; peer < THREADS && first + peer * BATCHES < launch.end; peer++) {
      total += bitcast<f32>(scratch[place(0, i32(i)) - thread % THREADS + peer]);
    }
    rows[tile * launch.slots + i] = total;
  }
  // Mesa's software driver silently ends every loop after 65,535 trips in all. This loop then ends early too.
  var trips = 0u;
  for (var bits = launch.rounds << 2u; bits > 0u; bits >>= 1u) { trips++; }
  if (trips < 3u) { atomicStore(&failure[2], 0u); }
}
