// Does the host's part at a meeting: see attendant.py. `add_terms` sums what the paths have left in their state, and
// `attend` turns the sums into entries of the logs, as host.py and fits.py do. Every sum has a fixed order.

typedef unsigned long long u64;

#define ADDING_THREADS $adding_threads
#define ATTENDING_THREADS $attending_threads
#define BATCHES $batches
#define END $end
#define NO_FAILURE ${no_failure}u
#define HALTED ${halted}u
#define EVIDENCE_HEAD $evidence_head
#define MOST_FUNCTIONS $most_functions
#define NEAR_FUNCTIONS 40  // the equations of so few fit in shared memory
#define NEAR_BASIS 2560  // as do so many numbers of a basis
#define PARTS 4  // of the sum over a work-group's threads
#define WINDOW 25  // cells that a work-group sums at once
#define DEVICE static __device__ __forceinline__
#define EACH(index, count) for (int index = threadIdx.x; index < (count); index += ATTENDING_THREADS)

enum { $kinds };
enum { $halts };
enum { $words };
enum { $shared };
struct Flight { $flight_fields };
struct Pool { $pool_fields };

// Where the paths have stopped.
struct Meeting {
  int piece, number, position, output;
  Pool pool;
  bool is_new;  // a payoff that is run twice meets twice
};

DEVICE Meeting meeting_of(const Flight *flight, const double *state, const unsigned *status) {
  const double *report = state + flight->report;
  Meeting meeting = {(int)report[PIECE], (int)report[POOL], (int)report[POSITION], (int)report[OUTPUT]};
  meeting.pool = ((const Pool *)(flight + 1))[meeting.number];
  meeting.is_new = meeting.piece != END && (meeting.pool.is_adjoint || meeting.position >= (int)status[FILLED]);
  return meeting;
}

// Fills sums[batch][term]. A work-group takes one of a cell's terms in one batch at a time, for a window of cells.
extern "C" __global__ void __launch_bounds__(ADDING_THREADS) add_terms(
    const unsigned *__restrict__ status, const Flight *__restrict__ flight, const double *__restrict__ state,
    double *__restrict__ sums) {
  __shared__ double totals[WINDOW][ADDING_THREADS], parts[WINDOW][PARTS];
  if (status[0] != NO_FAILURE) return;
  const Meeting meeting = meeting_of(flight, state, status);
  if (!meeting.is_new) return;
  const int cells = meeting.pool.cells, width = meeting.pool.terms / cells, rounds = flight->paths / BATCHES;
  const int windows = (cells + WINDOW - 1) / WINDOW, thread = threadIdx.x;
  for (int item = blockIdx.x; item < width * windows * BATCHES; item += gridDim.x) {
    const int term = item % width, first = item / width % windows * WINDOW, batch = item / width / windows;
    const int count = min(cells - first, WINDOW);
    const double *terms = state + flight->terms + (u64)term * flight->paths + batch * rounds;
    const double *own_cells = state + flight->cell + batch * rounds;
    for (int cell = 0; cell < count; cell++) totals[cell][thread] = 0;
    for (int start = thread; start < rounds; start += 8 * ADDING_THREADS) {
      double loaded[8], places[8];  // all the loads come first, so that their waits overlap
#pragma unroll
      for (int i = 0; i < 8; i++) {
        const int path = start + i * ADDING_THREADS;
        loaded[i] = path < rounds ? terms[path] : 0;
        places[i] = path < rounds && cells > 1 ? own_cells[path] : 0;
      }
#pragma unroll
      for (int i = 0; i < 8; i++)
        if ((unsigned)((int)places[i] - first) < count) totals[(int)places[i] - first][thread] += loaded[i];
    }
    __syncthreads();
    if (thread < count * PARTS) {
      const int length = ADDING_THREADS / PARTS;
      const double *own = totals[thread / PARTS] + thread % PARTS * length;
      double total = 0;
      for (int i = 0; i < length; i++) total += own[(i + thread) % length];  // each thread from a bank of its own
      parts[thread / PARTS][thread % PARTS] = total;
    }
    __syncthreads();
    if (thread < count) {
      double total = 0;
      for (int part = 0; part < PARTS; part++) total += parts[thread][part];
      sums[(u64)batch * meeting.pool.terms + (first + thread) * width + term] = total;
    }
  }
}

// The mean of a term over the population, from so many of its batches.
DEVICE double mean_of(const Flight *flight, const double *sums, int terms, int term, int first, int count) {
  double total = 0;
#pragma unroll 16
  for (int i = 0; i < count; i++) total += sums[(u64)(first + i * flight->populations) * terms + term];
  return total / flight->size;
}

struct Basis {
  const double *values;  // as [cell, monomial, function]
  const double *cost;  // of bends, as [function, function]
  const double *first_cells, *last_cells;  // outside which each function is 0
};

// A small one is copied to shared memory, since its loads depend on each other, and the paths have left it in no cache.
DEVICE Basis basis_of(const Pool &pool, const double *reals) {
  __shared__ double near[NEAR_BASIS];
  const int size = pool.functions, count = (pool.cells * pool.monomials + size + 2) * size;
  const double *values = count <= NEAR_BASIS ? near : reals + pool.basis;
  EACH(i, values == near ? count : 0) near[i] = reals[pool.basis + i];
  const double *cost = values + pool.cells * pool.monomials * size, *first_cells = cost + size * size;
  return {values, cost, first_cells, first_cells + size};
}

DEVICE void make_equations(const Pool &pool, const Basis &basis, const double *means, double *equations) {
  const int size = pool.functions, monomials = pool.monomials;
  EACH(element, size * size) {
    const int row = element / size, column = element % size;
    const int last = min((int)basis.last_cells[row], (int)basis.last_cells[column]);
    double total = basis.cost[element];
    for (int cell = max((int)basis.first_cells[row], (int)basis.first_cells[column]); cell <= last; cell++) {
      const double *values = basis.values + cell * monomials * size, *products = means + cell * (pool.terms / pool.cells);
      for (int i = 0; i < monomials; i++)
        if (const double weight = values[i * size + row])
          for (int j = 0; j < monomials; j++)
            total += weight * products[max(i, j) * (max(i, j) + 1) / 2 + min(i, j)] * values[j * size + column];
    }
    equations[element] = total;
  }
}

// In place, by Gauss and Jordan. Thread 0 learns whether no eigenvalue can be below the least: see `_inverses`.
DEVICE bool invert(double *matrix, int size, double least_eigenvalue) {
  __shared__ double diagonal[MOST_FUNCTIONS], pivot_row[MOST_FUNCTIONS], pivot_column[MOST_FUNCTIONS];
  EACH(i, size) diagonal[i] = matrix[i * size + i];
  for (int k = 0; k < size; k++) {
    EACH(i, size) {
      pivot_row[i] = (i == k ? 1 : matrix[k * size + i]) / matrix[k * size + k];
      pivot_column[i] = matrix[i * size + k];
    }
    __syncthreads();
    EACH(element, size * size) {
      const int row = element / size, column = element % size;
      const double kept = column == k ? 0 : matrix[element];
      matrix[element] = row == k ? pivot_row[column] : kept - pivot_column[row] * pivot_row[column];
    }
    __syncthreads();
  }
  EACH(column, size) {
    double total = 0;
    for (int row = 0; row < size; row++) total += matrix[row * size + column] * matrix[row * size + column] * diagonal[row];
    pivot_row[column] = total * diagonal[column];
  }
  __syncthreads();
  double squares = 0;
  for (int i = 0; i < size && !threadIdx.x; i++) squares += pivot_row[i];
  return sqrt(squares) * size * least_eigenvalue < 1;
}

// Leaves the coefficients in `means`, as [target, monomial, cell]. A cell's last terms are its moments.
DEVICE void solve(const Pool &pool, const Basis &basis, const double *inverse, double *means, double *work) {
  const int size = pool.functions, monomials = pool.monomials, targets = pool.results / pool.cells / monomials;
  const int width = pool.terms / pool.cells;
  double *moments = work, *weights = work + targets * size;
  EACH(element, targets * size) {
    const int target = element / size, function = element % size;
    double total = 0;
    for (int cell = basis.first_cells[function]; cell <= (int)basis.last_cells[function]; cell++)
      for (int i = 0; i < monomials; i++)
        total += basis.values[(cell * monomials + i) * size + function] *
                 means[(cell + 1) * width - (targets - target) * monomials + i];
    moments[element] = total;
  }
  __syncthreads();
  EACH(element, targets * size) {
    const int target = element / size, function = element % size;
    double total = 0;
#pragma unroll 8
    for (int i = 0; i < size; i++) total += moments[target * size + i] * inverse[i * size + function];
    weights[element] = total;
  }
  __syncthreads();
  EACH(element, pool.results) {
    const int cell = element % pool.cells, monomial = element / pool.cells % monomials, target = element / pool.cells / monomials;
    const double *values = basis.values + (cell * monomials + monomial) * size;
    double total = 0;
#pragma unroll 8
    for (int i = 0; i < size; i++) total += values[i] * weights[target * size + i];
    means[element] = total;
  }
  __syncthreads();
}

// The number of the fit that was made at a position, or -1 if the host has made it.
DEVICE int find_fit(const Flight *flight, const double *evidence, int fits, int position) {
  __shared__ int found;
  if (!threadIdx.x) found = -1;
  __syncthreads();
  EACH(fit, fits) if (evidence[(u64)fit * flight->evidence_size + 1] == position) found = fit;
  __syncthreads();
  return found;
}

// One thread, once all the work-groups are done, lets the paths go on or halts the queue.
DEVICE void conclude(const Flight *flight, const Meeting &meeting, const double *state, unsigned *status, int *inputs_i32) {
  unsigned halt = atomicMax(status + HALT, (unsigned)HALT_NONE);
  if (halt == HALT_NONE) {
    for (int i = 0; i < flight->integers; i++) inputs_i32[flight->shared + i] = (int)state[flight->report + i];
    if (meeting.is_new && !meeting.pool.is_adjoint) {
      status[FILLED] = meeting.position + meeting.pool.results;
      status[FITS] += meeting.pool.kind == REGRESSION;
      status[FLAGS + meeting.number] = 1;
    }
    if ((int)status[FLAGS + flight->pools + ++status[LAUNCHES]] != meeting.piece) halt = HALT_OFF_PLAN;
  }
  status[NEXT_PIECE] = meeting.piece;
  status[HALT] = halt;
  status[ARRIVED] = 0;
  if (halt != HALT_NONE) status[0] = HALTED;
}

// A work-group for each population, and one more, which keeps the evidence for misfit.py.
extern "C" __global__ void __launch_bounds__(ATTENDING_THREADS) attend(
    unsigned *status, const Flight *__restrict__ flight, const double *__restrict__ state, const double *__restrict__ sums,
    double *inputs_f64, float *inputs_f32, int *inputs_i32, const double *__restrict__ reals, double *work,
    double *inverses, double *evidence) {
  __shared__ double near[NEAR_FUNCTIONS * NEAR_FUNCTIONS];
  if (status[0] != NO_FAILURE) return;
  const Meeting meeting = meeting_of(flight, state, status);
  const Pool pool = meeting.pool;
  const int populations = flight->populations, population = blockIdx.x, batches = BATCHES / populations;
  const int fits = status[FITS];
  const bool is_observed = meeting.is_new && !pool.is_adjoint, is_regression = pool.kind == REGRESSION;
  const double least_spread = reals[0], least_eigenvalue = reals[1];
  const int fit = is_regression && pool.is_adjoint ? find_fit(flight, evidence, fits, meeting.position) : fits;
  unsigned halt = HALT_NONE;

  if (meeting.piece == END) {
    halt = HALT_ENDED;
  } else if (is_observed && (meeting.position + pool.results > flight->entries || fit == flight->fits)) {
    halt = HALT_NO_ROOM;
  } else if (meeting.is_new && (pool.kind == QUANTILE || fit < 0)) {
    halt = HALT_FOR_HOST;
  } else if (is_observed && is_regression && population == populations) {
    double *own = evidence + (u64)fit * flight->evidence_size;
    if (!threadIdx.x) own[0] = meeting.number, own[1] = meeting.position;
    EACH(element, pool.cells > 1 ? flight->groups * pool.terms : 0) {
      const int length = batches / flight->groups, first = element / pool.terms * length * populations;
      own[EVIDENCE_HEAD + element] = mean_of(flight, sums, pool.terms, element % pool.terms, first, length);
    }
  } else if (meeting.is_new && population < populations) {
    const u64 first_entry = (u64)population * flight->entries + meeting.position;
    const Basis basis = basis_of(pool, reals);
    double *means = work + (u64)population * $work_vectors * flight->most_terms;
    EACH(term, pool.terms) {
      const double mean = means[term] = mean_of(flight, sums, pool.terms, term, population, batches);
      if (is_observed && !isfinite(mean)) halt = HALT_FOR_HOST;
      if (pool.kind == SCALE) {
        const double centre = inputs_f64[flight->results + first_entry - pool.results + term];
        means[term] = sqrt(mean) > least_spread * fabs(centre) ? 1 / sqrt(mean) : 0;
      }
    }
    __syncthreads();
    if (is_regression) {
      double *kept = inverses + ((u64)fit * populations + population) * flight->inverse_size;
      double *inverse = is_observed && pool.functions <= NEAR_FUNCTIONS ? near : kept;
      if (is_observed) {
        make_equations(pool, basis, means, inverse);
        __syncthreads();
        if (!invert(inverse, pool.functions, least_eigenvalue)) halt = HALT_FOR_HOST;
        EACH(element, inverse == near ? pool.functions * pool.functions : 0) kept[element] = near[element];
      }
      solve(pool, basis, inverse, means, means + flight->most_terms);
    }
    EACH(result, pool.results) {
      const u64 entry = first_entry + result;
      const u64 place = is_observed ? flight->results + entry : flight->slopes + entry * flight->outputs + meeting.output;
      inputs_f64[place] = means[result];
      if (flight->has_f32) inputs_f32[place] = means[result];
    }
  }

  if (halt != HALT_NONE) atomicMax(status + HALT, halt);
  __threadfence();
  __syncthreads();
  if (!threadIdx.x && atomicAdd(status + ARRIVED, 1u) == populations) conclude(flight, meeting, state, status, inputs_i32);
}
