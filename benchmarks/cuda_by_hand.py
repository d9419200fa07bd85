"""Hand-written CUDA kernels for the benchmark workloads: what generated code is held against.

Needs an NVIDIA GPU and CuPy. Random numbers (Philox4x32-10, Box-Muller) are made in the kernel and count in
the time. Values that are the same on every path are computed on the host, so each kernel returns
the derivatives with respect to those values; the chain rule back to the inputs is a few host flops.
"""

import math
from functools import partial

import cupy as cp
import numpy as np
from variant import REALS, STEPS, Case, Estimate, Run, Variants
from workloads import CASES

TIMES, SPOTS = CASES["localvol"][1]["surface"].shape
COPIES = 1024  # of a sum in global memory, so that few blocks add to each

PRELUDE = r"""
typedef unsigned int u32; typedef unsigned long long u64;
#define DEV __device__ __forceinline__
#if FP64
typedef double real;
DEV real Exp(real x) { return exp(x); }
DEV real Rsqrt(real x) { return rsqrt(x); }
DEV real Rcp(real x) { return 1.0 / x; }
DEV void gauss2(u32 a, u32 b, real *z) {
  real r = sqrt(-2.0 * log((a + 0.5) * 0x1p-32)), s, c;
  sincospi((b + 0.5) * 0x1p-31, &s, &c); z[0] = r * c; z[1] = r * s; }
#else
typedef float real;
DEV real Exp(real x) { return __expf(x); }
DEV real Rsqrt(real x) { return rsqrtf(x); }
DEV real Rcp(real x) { return __fdividef(1.f, x); }
DEV void gauss2(u32 a, u32 b, real *z) {
  real r = sqrtf(-1.38629436f * __log2f(fmaf(a, 0x1p-32f, 0x1p-33f))), s, c;
  __sincosf((int)b * (3.14159265f * 0x1p-31f), &s, &c); z[0] = r * c; z[1] = r * s; }
#endif
DEV void gauss4(u64 path, u32 block, u32 seed, real *z) {
  u32 a = block, b = 0, c = path, d = path >> 32, k0 = seed, k1 = 0;
  #pragma unroll
  for (int r = 0; r < 10; r++) {
    u64 p = (u64)0xD2511F53u * a, q = (u64)0xCD9E8D57u * c;
    a = (u32)(q >> 32) ^ b ^ k0; b = q; c = (u32)(p >> 32) ^ d ^ k1; d = p;
    k0 += 0x9E3779B9u; k1 += 0xBB67AE85u; }
  gauss2(a, b, z); gauss2(c, d, z + 2); }
template <int N> DEV void flush(real *acc, double *out) {
  #pragma unroll
  for (int i = 0; i < N; i++) { double v = acc[i];
    for (int o = 16; o; o /= 2) v += __shfl_down_sync(~0u, v, o);
    if (threadIdx.x % 32 == 0) atomicAdd(out + i, v); } }
#define KERNEL extern "C" __global__ void __launch_bounds__(256) \
  k(const real *__restrict__ u, u64 n, u32 seed, double *out)
#define PATHS(n) for (u64 p = blockIdx.x * 256ull + threadIdx.x; p < (n); p += gridDim.x * 256ull)
#define UNROLL _Pragma("unroll")
"""

GBM = "const real s0 = u[0], K = u[1], mu = u[2], sg = u[3];"


def european(greeks: bool) -> str:
    return f"""KERNEL {{ {GBM} real acc[6] = {{}}, z[4];
  PATHS(n) {{ gauss4(p, 0, seed, z);
    real s = s0 * Exp(mu + sg * z[0]), v = fmax(s - K, (real)0); acc[0] += v; acc[1] += v * v;
    if ({int(greeks)} && s > K) {{ acc[2] += s; acc[3] -= 1; acc[4] += s * z[0]; }} }}
  flush<6>(acc, out); }}"""


def asian_forward(greeks: bool) -> str:
    """Tangents ride along with the state. A stored loop and a flat tape are 2 to 12 times slower."""
    return f"""KERNEL {{ {GBM} real acc[6] = {{}}, z[4];
  PATHS(n) {{ real s = s0, a = 0, w = 0, t = 0, a_mu = 0, a_sg = 0;
    for (int b = 0; b < {STEPS // 4}; b++) {{ gauss4(p, b, seed, z);
      UNROLL for (int j = 0; j < 4; j++) {{ s *= Exp(mu + sg * z[j]); a += s;
        if ({int(greeks)}) {{ w += z[j]; t += 1; a_mu += s * t; a_sg += s * w; }} }} }}
    real v = fmax(a * (real)(1.0 / {STEPS}) - K, (real)0); acc[0] += v; acc[1] += v * v;
    if ({int(greeks)} && v > 0) {{ acc[2] += a; acc[3] -= 1; acc[4] += a_mu; acc[5] += a_sg; }} }}
  flush<6>(acc, out); }}"""


def barrier_forward(greeks: bool) -> str:
    """Down-and-in put with a sigmoid of width 1 round the barrier at every step."""
    return f"""KERNEL {{ {GBM} real acc[6] = {{}}, z[4];
  PATHS(n) {{ real s = s0, alive = 1, w = 0, t = 0, a_s = 0, a_mu = 0, a_sg = 0;
    for (int b = 0; b < {STEPS // 4}; b++) {{ gauss4(p, b, seed, z);
      UNROLL for (int j = 0; j < 4; j++) {{ s *= Exp(mu + sg * z[j]);
        real g = Rcp(1 + Exp(70 - s)); alive *= g;
        if ({int(greeks)}) {{ real d = (1 - g) * s;
          w += z[j]; t += 1; a_s += d; a_mu += d * t; a_sg += d * w; }} }} }}
    real put = fmax(K - s, (real)0), v = put * (1 - alive); acc[0] += v; acc[1] += v * v;
    if ({int(greeks)} && put > 0) {{ real e = -s * (1 - alive), f = -put * alive;
      acc[2] += e + f * a_s; acc[3] += 1 - alive; acc[4] += e * t + f * a_mu; acc[5] += e * w + f * a_sg; }} }}
  flush<6>(acc, out); }}"""


HESTON = """const real x0 = u[0], K = u[1], rdt = u[2], dt = u[3], v0 = u[4], kt = u[5], kd = u[6],
  c1 = u[7], c2 = u[8], sq = u[9];"""
HESTON_STEP = """real vp = fmax(v, (real)0), ri = v > 0 ? Rsqrt(v) : 0, r = vp * ri,
  w = c1 * z1 + c2 * z2;"""


def heston_forward(greeks: bool) -> str:
    return f"""KERNEL {{ {HESTON} real acc[12] = {{}}, z[4];
  PATHS(n) {{ real x = x0, v = v0, dv[5] = {{1}}, dx[5] = {{}}, x_dt = 0, x_sq = 0;
    for (int b = 0; b < {STEPS // 2}; b++) {{ gauss4(p, b, seed, z);
      UNROLL for (int j = 0; j < 4; j += 2) {{ real z1 = z[j], z2 = z[j + 1]; {HESTON_STEP}
        if ({int(greeks)}) {{ real on = v > 0, xv = (real).5 * (sq * z1 * ri - on * dt),
            vv = 1 - kd * on + (real).5 * w * ri;
          UNROLL for (int i = 0; i < 5; i++) {{ dx[i] += xv * dv[i]; dv[i] *= vv; }}
          dv[1] += 1; dv[2] -= vp; dv[3] += r * z1; dv[4] += r * z2; x_dt += vp; x_sq += r * z1; }}
        x += rdt - (real).5 * dt * vp + sq * r * z1; v += kt - kd * vp + r * w; }} }}
    real s = Exp(x), pay = fmax(s - K, (real)0); acc[0] += pay; acc[1] += pay * pay;
    if ({int(greeks)} && pay > 0) {{ acc[2] += s; acc[3] -= 1; acc[4] += s * x_dt; acc[5] += s * x_sq;
      UNROLL for (int i = 0; i < 5; i++) acc[6 + i] += s * dx[i]; }} }}
  flush<12>(acc, out); }}"""


def local_vol(scatter: str) -> str:
    """A surface of SPOTS x TIMES vols, linear in log-spot: reverse pass with a scattered adjoint.

    The sweep stores only the state and draws its normals again. `scatter` is where the surface's
    adjoint is summed: "" (price only), "shared" (one copy a block) or "global" (`COPIES` of it).
    """
    size = SPOTS * TIMES
    add = {"shared": "atomicAdd(bar + %s)", "global": "atomicAdd(own + %s)", "": "(%s)"}[scatter]
    step = f"""real y = fmin(fmax((x - lo) * inv, (real)0), (real){SPOTS - 1.001}); int c = y;
      real f = y - c; c += i / {STEPS // TIMES} * {SPOTS};
      real a = u[8 + c], d = u[9 + c] - a, sg = a + f * d;"""
    return f"""KERNEL {{ const real x0 = u[0], K = u[1], rdt = u[2], dt = u[3], sq = u[4], lo = u[5],
    inv = u[6]; real acc[4] = {{}}, z[4]; __shared__ real bar[{size}];
  double *own = out + 8 + blockIdx.x % {COPIES} * {size};
  for (int i = threadIdx.x; i < {size}; i += 256) bar[i] = 0; __syncthreads();
  PATHS(n) {{ __syncwarp(); real x = x0, X[{STEPS}];
    for (int b = 0; b < {STEPS // 4}; b++) {{ gauss4(p, b, seed, z);
      UNROLL for (int j = 0; j < 4; j++) {{ int i = 4 * b + j; if ({int(bool(scatter))}) X[i] = x;
        {step} x += rdt + sg * (sq * z[j] - (real).5 * dt * sg); }} }}
    real s = Exp(x), pay = fmax(s - K, (real)0); acc[0] += pay; acc[1] += pay * pay;
    if ({int(bool(scatter))} && pay > 0) {{ real x_ = s;
      for (int b = {STEPS // 4 - 1}; b >= 0; b--) {{ gauss4(p, b, seed, z);
        UNROLL for (int j = 3; j >= 0; j--) {{ int i = 4 * b + j; x = X[i]; {step}
          real g = x_ * (sq * z[j] - dt * sg);
          {add % "c, g - g * f"}; {add % "c + 1, g * f"}; x_ += g * d * inv; }} }}
      acc[2] += x_; acc[3] -= 1; }} }}
  __syncthreads(); flush<4>(acc, out);
  if ({int(scatter == "shared")})
    for (int i = threadIdx.x; i < {size}; i += 256) atomicAdd(out + 8 + i, (double)bar[i]); }}"""


def lognormal_constants(steps, spot, strike, vol, rate, maturity):
    return [spot, strike, (rate - vol**2 / 2) * maturity / steps, vol * math.sqrt(maturity / steps)]


def heston_constants(spot, strike, rate, maturity, v0, kappa, theta, xi, rho):
    dt = maturity / STEPS
    root = math.sqrt(dt)
    along, across = xi * rho * root, xi * math.sqrt(1 - rho**2) * root
    return [math.log(spot), strike, rate * dt, dt, v0, kappa * theta * dt, kappa * dt, along, across, root]


def local_vol_constants(spot, strike, rate, maturity, surface):
    dt = maturity / STEPS
    return [math.log(spot), strike, rate * dt, dt, math.sqrt(dt), math.log(100) - 1, (SPOTS - 1) / 2, 0, *surface.flat]


CONSTANTS = {
    "european": partial(lognormal_constants, 1),
    "asian": partial(lognormal_constants, STEPS),
    "barrier": partial(lognormal_constants, STEPS),
    "heston": heston_constants,
    "localvol": local_vol_constants,
}
FORWARD = {"european": european, "asian": asian_forward, "barrier": barrier_forward, "heston": heston_forward}


def build(case: Case, source: str) -> Run:
    fp64, inputs = case.precision == "fp64", CASES[case.workload][1]
    options = (f"-DFP64={int(fp64)}", "--std=c++17", *(() if fp64 else ("--use_fast_math",)))
    kernel = cp.RawKernel(PRELUDE + source, "k", options=options)
    kernel.compile()
    constants = cp.asarray(np.array(CONSTANTS[case.workload](**inputs), REALS[case.precision]))
    blocks = cp.cuda.Device().attributes["MultiProcessorCount"] * 32
    discount = math.exp(-inputs["rate"] * inputs["maturity"])

    def run(paths: int) -> Estimate:
        paths += -paths % (blocks * 256)  # as many for every thread
        out = cp.zeros(8 + SPOTS * TIMES * (COPIES if "atomicAdd(own" in source else 1))
        kernel((blocks,), (256,), (constants, np.uint64(paths), np.uint32(42), out))
        if case.workload == "localvol" and case.greeks:
            out[8:].reshape(-1, SPOTS * TIMES).sum(axis=0).get()
        price, _, by_log_spot = (out[:3].get() * discount / paths).tolist()
        delta = by_log_spot / inputs["spot"] / (STEPS if case.workload == "asian" else 1)
        return Estimate(paths, {"price": price, "spot": delta} if case.greeks else {"price": price})

    return run


def variants(case: Case) -> Variants:
    require(case.device)
    if case.workload in FORWARD:
        sources = {"tangents in the loop" if case.greeks else "price": FORWARD[case.workload](case.greeks)}
    elif case.workload != "localvol":
        sources = {}
    elif case.greeks:
        sources = {f"{place} scatter": local_vol(place) for place in ("shared", "global")}
    else:
        sources = {"price": local_vol("")}
    return {name: partial(build, case, source) for name, source in sources.items()}


def require(side: str) -> None:
    """It also opens the device, which is no part of a workload's time to compile."""
    cp.zeros(1).get()
