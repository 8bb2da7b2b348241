// ScaLAPACK's LU and QR on two ranks, for bench/report/with_and_without.py to time. BLACS commits
// a type for each message, which is the interposer's worst case.
//
// It loads the library that the variable DTPACK_SCALAPACK names, so that building needs none.
#include <dlfcn.h>
#include <mpi.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <string>
#include <vector>

#include "workloads/two_ranks.hpp"

namespace dtpack::bench {
namespace {

/// The smaller of the usual two, which makes more messages.
constexpr int block_size = 32;
constexpr double race_seconds = 0.04;
constexpr int one = 1;

[[noreturn]] void give_up(const std::string& reason) {
  std::fprintf(stderr, "%s\n", reason.c_str());
  MPI_Abort(MPI_COMM_WORLD, 1);
  std::abort();
}

/// Calls a routine of ScaLAPACK, whose prototype is that of the arguments, since it has no header.
template <class Result = void, class... Arguments>
Result call(const char* name, Arguments... arguments) {
  const char* const path = std::getenv("DTPACK_SCALAPACK");
  static void* const library = dlopen(path != nullptr ? path : "libscalapack.so", RTLD_NOW);
  void* const routine = library != nullptr ? dlsym(library, name) : nullptr;
  if (routine == nullptr) give_up(dlerror());
  return reinterpret_cast<Result (*)(Arguments...)>(routine)(arguments...);
}

/// Fortran takes the length of each string after the other arguments.
constexpr std::size_t letter = 1;

struct Grid {
  Grid(int row_count, int column_count) : rows(row_count), columns(column_count) {
    call("Cblacs_get", -1, 0, &context);
    call("Cblacs_gridinit", &context, "R", rows, columns);
    call("Cblacs_gridinfo", context, &rows, &columns, &row, &column);
  }
  Grid(const Grid&) = delete;
  Grid& operator=(const Grid&) = delete;
  ~Grid() { call("Cblacs_gridexit", context); }

  int rows;
  int columns;
  int row = 0;
  int column = 0;
  int context = 0;
};

/// Which of `n` rows or columns the block-cyclic distribution gives to a process.
std::vector<int> owned(int n, int process, int processes) {
  std::vector<int> indices;
  for (int i = 0; i < n; ++i) {
    if (i / block_size % processes == process) indices.push_back(i);
  }
  return indices;
}

/// This rank's part of a distributed matrix.
struct Matrix {
  template <class Entry>
  Matrix(const Grid& grid, int rows, int columns, const Entry& entry) {
    const std::vector<int> own_rows = owned(rows, grid.row, grid.rows);
    for (const int j : owned(columns, grid.column, grid.columns)) {
      for (const int i : own_rows) values.push_back(entry(i, j));
    }
    const auto leading = static_cast<int>(own_rows.size());
    descriptor = {1, grid.context, rows, columns, block_size, block_size, 0, 0, leading};
  }

  std::vector<double> values;
  std::array<int, 9> descriptor{};
};

/// As good as random, between -0.5 and 0.5, so that LU has to swap rows.
double random_entry(int i, int j) {
  std::uint64_t bits = std::uint64_t(i + 1) << 32 | std::uint64_t(j);
  for (int round = 0; round < 3; ++round) bits = (bits ^ bits >> 29) * 0x9e3779b97f4a7c15;
  return std::ldexp(static_cast<double>(bits >> 11), -53) - 0.5;
}

/// A system whose solution is all ones.
class System {
 public:
  System(const Grid& grid, int n)
      : n_(n),
        a_(grid, n, n, random_entry),
        b_(grid, n, 1,
           [n](int i, int /*j*/) {
             double sum = 0;
             for (int j = 0; j < n; ++j) sum += random_entry(i, j);
             return sum;
           }),
        original_(a_.values) {}

  void reset() { a_.values = original_; }

  void factor_lu() {
    call("pdgetrf_", &n_, &n_, a_.values.data(), &one, &one, a_.descriptor.data(), pivots_.data(),
         &info_);
  }

  void solve_lu() {
    call("pdgetrs_", "N", &n_, &one, a_.values.data(), &one, &one, a_.descriptor.data(),
         pivots_.data(), b_.values.data(), &one, &one, b_.descriptor.data(), &info_, letter);
  }

  void factor_qr() {
    call("pdgeqrf_", &n_, &n_, a_.values.data(), &one, &one, a_.descriptor.data(), tau_.data(),
         work_.data(), &work_length_, &info_);
  }

  void solve_qr() {
    call("pdormqr_", "L", "T", &n_, &one, &n_, a_.values.data(), &one, &one, a_.descriptor.data(),
         tau_.data(), b_.values.data(), &one, &one, b_.descriptor.data(), work_.data(),
         &work_length_, &info_, letter, letter);
    const double scale = 1;
    call("pdtrsm_", "L", "U", "N", "N", &n_, &one, &scale, a_.values.data(), &one, &one,
         a_.descriptor.data(), b_.values.data(), &one, &one, b_.descriptor.data());
  }

  [[nodiscard]] bool is_solved() const {
    const auto is_one = [](double x) { return std::abs(x - 1) < 1e-7; };
    return workloads::on_all_ranks(info_ == 0 && std::ranges::all_of(b_.values, is_one));
  }

 private:
  int n_;
  Matrix a_;
  Matrix b_;
  std::vector<double> original_;
  std::vector<int> pivots_ = std::vector<int>(n_ + block_size);
  std::vector<double> tau_ = std::vector<double>(n_);
  int work_length_ = 2 * block_size * (n_ + block_size);
  std::vector<double> work_ = std::vector<double>(work_length_);
  int info_ = 0;
};

struct Race {
  bool is_lu;
  int grid_rows;
  int n;

  [[nodiscard]] std::string name() const {
    return std::string(is_lu ? "scalapack/LU/" : "scalapack/QR/") +
           (grid_rows == 1 ? "1x2/" : "2x1/") + std::to_string(n);
  }
};

std::vector<Race> all_races() {
  std::vector<Race> races;
  for (const bool is_lu : {true, false}) {
    for (const int grid_rows : {1, 2}) {
      for (const int n : {200, 400, 800, 1600}) races.push_back({is_lu, grid_rows, n});
    }
  }
  return races;
}

void run(const Race& race) {
  const Grid grid(race.grid_rows, 2 / race.grid_rows);
  System system(grid, race.n);
  std::vector<double> rounds;
  while (std::reduce(rounds.begin(), rounds.end()) < race_seconds) {
    system.reset();
    MPI_Barrier(MPI_COMM_WORLD);
    rounds.push_back(workloads::slower_ranks_seconds(
        [&] { race.is_lu ? system.factor_lu() : system.factor_qr(); }));
  }
  race.is_lu ? system.solve_lu() : system.solve_qr();
  if (!system.is_solved()) give_up(race.name() + " gives a wrong solution");
  if (workloads::world_rank() != 0) return;
  for (const double seconds : rounds)
    std::printf("round %s %zu %e\n", race.name().c_str(), sizeof(double) * race.n * race.n,
                seconds);
}

void run_named(const std::vector<std::string>& names) {
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (ranks != 2) give_up("scalapack_bench runs on two ranks");
  const std::vector<Race> races = all_races();
  if (names.empty() && rank == 0) {
    for (const Race& race : races) std::puts(race.name().c_str());
  }
  for (const std::string& name : names) {
    const auto race = std::ranges::find(races, name, &Race::name);
    if (race == races.end()) give_up("no race is called " + name);
    run(*race);
  }
}

}  // namespace
}  // namespace dtpack::bench

int main(int argc, char** argv) {
  // Each rank has one core. A BLAS reads these as it is loaded.
  for (const char* name : {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"})
    setenv(name, "1", 1);
  MPI_Init(nullptr, nullptr);
  dtpack::bench::run_named({argv + 1, argv + argc});
  MPI_Finalize();
}
