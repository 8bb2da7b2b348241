#pragma once

#include <cstdint>
#include <memory_resource>
#include <vector>

#include "comm/schedule/schedule.hpp"

namespace dtpack::detail {

/// Dense messages that travel together. Those to one peer follow one another, as do those from it.
class Round final : public Step {
 public:
  Round(std::pmr::memory_resource* memory, Contents contents)
      : sends_(memory), receives_(memory), posted_(memory), contents_(contents) {}

  Round& send(int peer, const void* data, std::int64_t bytes);
  Round& receive(int peer, void* data, std::int64_t bytes);
  /// Lets the receives take shorter messages, and through shared memory the start of longer ones.
  void allow_other_sizes() { allows_other_sizes_ = true; }

  bool advance(Schedule& schedule) override;
  void count(Traffic& traffic) const override;

 private:
  struct Transfer {
    Chunk chunk;
    SharedLink* link = nullptr;  ///< Set while it has more to move through that.
    std::int64_t moved = 0;
  };
  using Transfers = std::pmr::vector<Transfer>;

  void choose_ways(const Schedule& schedule, Transfers& transfers);
  void begin(Schedule& schedule);
  /// Gives each transfer whose turn it is to `move`, and says whether any has moved a fragment.
  template <class Move>
  bool for_each_linked(Transfers& transfers, const Move& move);
  bool send_fragment(const Schedule& schedule, Transfer& transfer);
  bool receive_fragment(const Schedule& schedule, Transfer& transfer);
  void finish(Transfer& transfer);

  Transfers sends_;
  Transfers receives_;
  std::pmr::vector<Chunk> posted_;  ///< What goes on the channel: the sends, and then the receives.
  std::size_t posted_sends_ = 0;
  std::size_t linked_ = 0;
  Contents contents_;
  bool allows_other_sizes_ = false;
  bool is_running_ = false;
};

Round& add_round(Schedule& schedule, Contents contents = Contents::data);

}  // namespace dtpack::detail
