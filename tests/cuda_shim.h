// Runs CUDA-C on the CPU, to test its logic. One work-group's threads take turns, changing at each barrier.
#undef _FORTIFY_SOURCE  // which forbids a jump to another stack
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>
#include <vector>

#define __device__
#define __global__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))

using std::isfinite, std::max, std::min;
static struct { unsigned x; } threadIdx, blockIdx, gridDim;
static jmp_buf scheduler, threads[1024];  // `swapcontext` would make a system call at every turn

static void __syncthreads() { if (!_setjmp(threads[threadIdx.x])) _longjmp(scheduler, 1); }
static unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
static void __threadfence() {}
template <class T> T atomicAdd(T *total, T term) { return std::exchange(*total, *total + term); }
template <class T> T atomicMin(T *least, T other) { return std::exchange(*least, min(*least, other)); }
template <class T> T atomicMax(T *most, T other) { return std::exchange(*most, max(*most, other)); }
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

// Calls a kernel with the buffers. Only `run_paths` has scalars, after seven of those.
struct Argument {
  size_t number;
  template <class T> operator T *() { return (T *)b[number]; }
  operator unsigned() { return s[number - 7]; }
};
template <class... Parameter> void call(void (*function)(Parameter...)) {
  [&]<size_t... i>(std::index_sequence<i...>) { function(Argument{i}...); }(std::index_sequence_for<Parameter...>());
}

static void run_thread() {
  for (;; running--) {
    __syncthreads();
    call(KERNEL);
  }
}

static void take_turn() { if (!_setjmp(scheduler)) _longjmp(threads[threadIdx.x], 1); }

extern "C" void launch(unsigned groups, unsigned size, void **buffers, unsigned *scalars) {
  const size_t stack_bytes = 1 << 17;
  static std::vector<char> stacks(size * stack_bytes);
  b = buffers, s = scalars, gridDim.x = groups;
  for (threadIdx.x = 0; threadIdx.x < size; threadIdx.x++) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {&stacks[threadIdx.x * stack_bytes], 0, stack_bytes};
    makecontext(&context, run_thread, 0);
    if (!_setjmp(scheduler)) setcontext(&context);
  }
  for (blockIdx.x = 0; blockIdx.x < groups; blockIdx.x++)
    for (running = size; running;) {
      for (threadIdx.x = 0; threadIdx.x < size; threadIdx.x++) take_turn();
      if (running % size) abort();  // some threads have left the others at a barrier
    }
}
