// Any collective as a value, so that one test body can cover them all.
#pragma once

#include <array>
#include <cstdint>
#include <iosfwd>
#include <optional>
#include <set>
#include <vector>

#include "dtpack/comm.hpp"
#include "tensor.hpp"

namespace dtpack::test {

enum class Collective : std::uint8_t {
  broadcast,
  all_reduce,
  reduce,
  reduce_scatter,
  all_gather,
  gather,
  scatter,
  all_to_all,
};

inline constexpr std::array all_collectives{
    Collective::broadcast,  Collective::all_reduce, Collective::reduce,  Collective::reduce_scatter,
    Collective::all_gather, Collective::gather,     Collective::scatter, Collective::all_to_all};
inline constexpr std::array reductions{Collective::all_reduce, Collective::reduce,
                                       Collective::reduce_scatter};
inline constexpr std::array rooted_collectives{Collective::broadcast, Collective::reduce,
                                               Collective::gather, Collective::scatter};

[[nodiscard]] const char* name(Collective collective);
/// Whether its data is cut into a shard for each rank.
[[nodiscard]] bool has_shards(Collective collective);

struct Arguments {
  Basic type = Basic::int32;
  /// Of one shard, or of all the data where there are no shards.
  Shape shape{2, 3};
  std::size_t dimension = 0;
  /// Shards are then once or twice as long as `shape` says, or empty.
  bool is_uneven = false;
  /// A view for each rank, or a bucket where there are no shards.
  bool as_lists = false;
  int root = 0;
  Op op = Op::sum;
  /// Chooses the values, and with the rank also the strides.
  int variant = 0;
  std::optional<Tensor::Strides> strides{};
  /// In a reduction, the number that this rank gives at every position.
  std::optional<double> term{};
  bool has_read_only_destination = false;
  bool checked = false;
  bool reproducible = false;
};

std::ostream& operator<<(std::ostream& out, const Arguments& arguments);

/// A collective's views. One without shards works on the destinations.
struct CallViews {
  const std::vector<View>& sources;
  const std::vector<View>& destinations;
  const Shards& split;
  const Shards& concat;
};

/// Makes the call, with the root, the op and the options of `arguments`.
Request make_call(const Comm& comm, Collective collective, const CallViews& views,
                  const Arguments& arguments, Stream stream, bool blocks);

/// One rank's tensors for a collective, and what they must hold afterwards.
class Call {
 public:
  Call(Collective collective, Comm comm, Memory memory, Stream stream, Arguments arguments);

  void run() const { static_cast<void>(make(true)); }
  [[nodiscard]] Request start() const { return make(false); }

  void expect_result() const;
  void expect_untouched() const;
  /// The bit patterns among the elements that this rank has got.
  [[nodiscard]] std::set<Bytes> distinct_results() const;

 private:
  [[nodiscard]] std::int64_t length(int from, int to) const;
  [[nodiscard]] Shape shape(std::int64_t length) const;
  [[nodiscard]] Bytes given(int from, int to) const;
  [[nodiscard]] Bytes arriving(int from, int to) const;
  [[nodiscard]] Tensor tensor(const Shape& shape, const Bytes& values) const;

  void add_data();
  void add_sources(bool for_each_rank);
  void add_destinations(bool for_each_rank);
  [[nodiscard]] Request make(bool blocks) const;

  Collective collective_;
  Comm comm_;
  Memory memory_;
  Stream stream_;
  Arguments arguments_;
  std::vector<Tensor> sources_;
  std::vector<Tensor> destinations_;
  std::vector<Bytes> results_;  ///< For each destination, or none if this rank gets nothing.
};

}  // namespace dtpack::test
