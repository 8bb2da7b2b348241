// What differs between ranks that are MPI's processes and ranks that are threads. A test program
// links mpi_launcher.cpp or thread_launcher.cpp, and the same test bodies with either.
#pragma once

#include <functional>
#include <iosfwd>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "dtpack/comm.hpp"

namespace dtpack::test {

/// Where the ranks keep their data, and what carries it.
struct Setting {
  /// `links` is dtpack's own backend, over a transport between threads.
  enum class Carrier { mpi, cuda_aware_mpi, nccl, threads, links };
  /// Which ranks share memory: all, none since the option is off, or the even ones and the odd.
  enum class Sharing { all, none, two_machines };

  std::string name;
  Memory even_ranks;
  Memory odd_ranks = even_ranks;
  Carrier carrier = Carrier::mpi;
  int threads = 1;  ///< How many ranks this process holds.
  Sharing sharing = Sharing::all;

  [[nodiscard]] bool are_near(int a, int b) const {
    return sharing == Sharing::all || (sharing == Sharing::two_machines && a % 2 == b % 2);
  }
};

std::ostream& operator<<(std::ostream& out, const Setting& setting);

/// The program's settings. On threads there is a host setting for each number of ranks, and for
/// some numbers another in which they share memory.
[[nodiscard]] std::vector<Setting> host_settings();
[[nodiscard]] std::vector<Setting> gpu_settings_over_mpi();
[[nodiscard]] std::vector<Setting> nccl_settings();

/// One rank's link to the others, for one test. Its `all_gather` does not go through dtpack.
class Launcher : public Bootstrap {
 public:
  /// Readies this rank for the setting, or skips the test where this machine lacks it.
  virtual void set_up() {}

  /// A Comm for host memory, whatever the setting.
  [[nodiscard]] virtual Comm world() = 0;
  /// The setting's Comm, whose communicator other tests may share.
  [[nodiscard]] virtual Comm comm() = 0;
  /// The same on a new communicator, which a test may leave unusable. All ranks call it.
  [[nodiscard]] virtual Comm new_comm(CommOptions options) = 0;

  /// How many messages this rank has sent to each peer, since a test cleared this.
  [[nodiscard]] virtual std::map<int, int>& sent_to() = 0;
};

/// That of the rank whose fixture is being made.
[[nodiscard]] std::shared_ptr<Launcher> own_launcher(const Setting& setting);

/// For each rank of this process, calls `prepare` here, and then its result as that rank.
void run_ranks(const Setting& setting, const std::function<std::function<void()>()>& prepare);

}  // namespace dtpack::test
