// Runs CUDA-C on the CPU, to test its logic. One work-group's threads take turns, changing at each barrier.
#include <ucontext.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#define __device__
#define __global__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))

using std::max, std::min;
static struct { unsigned x; } threadIdx, blockIdx, gridDim;
static ucontext_t scheduler, threads[128];

static void __syncthreads() { swapcontext(&threads[threadIdx.x], &scheduler); }
static unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
template <class T> void atomicAdd(T *total, T term) { *total += term; }
template <class T> void atomicMin(T *least, T other) { *least = min(*least, other); }
#define __int_as_float(x) std::bit_cast<float>((int)(x))
#define __float_as_int std::bit_cast<int>
#define __double_as_longlong std::bit_cast<long long>
#define __longlong_as_double std::bit_cast<double>
#define __fdividef(a, b) ((a) / (b))
#define __expf expf
#define __logf logf
#define __log2f log2f
#define __sinf sinf
#define __cosf cosf

#include "kernel.cu"

static void **b;
static unsigned *s, running;

static void run_thread() {
  []<size_t... i>(std::index_sequence<i...>) {
    run_paths((double *)b[0], (float *)b[1], (int *)b[2], (double *)b[3], (double *)b[4], (char *)b[5], (unsigned *)b[6],
              s[i]...);
  }(std::make_index_sequence<28>());
  running--;
}

extern "C" void launch(unsigned groups, void **buffers, unsigned *scalars) {
  const size_t stack_bytes = 1 << 17;
  static std::vector<char> stacks(THREADS * stack_bytes);
  b = buffers, s = scalars, gridDim.x = groups;
  for (blockIdx.x = 0; blockIdx.x < groups; blockIdx.x++) {
    for (running = 0; running < THREADS; running++) {
      getcontext(&threads[running]);
      threads[running].uc_stack = {&stacks[running * stack_bytes], 0, stack_bytes};
      threads[running].uc_link = &scheduler;
      makecontext(&threads[running], run_thread, 0);
    }
    while (running)
      for (threadIdx.x = 0; threadIdx.x < THREADS; threadIdx.x++) swapcontext(&scheduler, &threads[threadIdx.x]);
  }
}
