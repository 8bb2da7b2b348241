#include "comm/collectives/agreement.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <new>
#include <ostream>
#include <string>

#include "base/fail.hpp"
#include "comm/collectives/shards.hpp"
#include "comm/unbound_view.hpp"
#include "type/basic_info.hpp"
#include "view/view_access.hpp"

namespace dtpack::detail {
namespace {

/// Hashes of some tensors' numbers of dimensions, and of their shapes. Both are 0 for flat views.
struct ShapeHash {
  std::uint64_t form = 0;
  std::uint64_t shape = 0;

  ShapeHash() = default;
  explicit ShapeHash(Views views) {
    std::int64_t before = 0;
    for (const View& view : views) {
      if (view.size() == 0) continue;
      const std::size_t dimensions = ViewAccess::dimensions(view).size();
      if (dimensions < 2 && &view == &views.back()) return;
      const std::int64_t elements = elements_of(view);
      if (dimensions > 1 && node_of(ViewAccess::element(view)).constructor == Constructor::basic) {
        form = mix(mix(mix(form, before), elements), dimensions);
        for (std::size_t d = 0; d < dimensions; ++d) shape = mix(shape, length_of(view, d));
      }
      before += elements;
    }
  }
  explicit ShapeHash(std::span<const Claim::Cut> cuts) {
    for (const Claim::Cut& cut : cuts) {
      form = mix(form, cut.dimensions);
      shape = mix(shape, cut.dimension);
    }
  }
};

std::uint64_t hash_call(std::string_view call, const Claim& claim) {
  if (claim.changes_route) call = "shared_memory";
  std::uint64_t hash = std::hash<std::string_view>()(call);
  hash = mix(hash, claim.op ? 2 * static_cast<int>(*claim.op) + (claim.reproducible ? 1 : 0) : -1);
  hash = mix(hash, 4 * std::int64_t{claim.root.value_or(-1)} + static_cast<int>(claim.voting));
  if (claim.converts) hash = mix(hash, 1);
  if (claim.window.number != 0) hash = mix(hash, claim.window.number);
  if (claim.others.describe) hash = mix(hash, claim.others.hash);
  if (claim.is_sharded) {
    for (const View& shard : claim.data) hash = mix(hash, elements_of(shard));
  }
  if (!claim.wire) return mix(hash, hash_signature(claim.data));
  return mix(hash, hash_signature(matching_type(*claim.wire), count_elements(claim.data)));
}

/// What a hash adds to a vote at one end of the link from `from` to `to`.
std::uint64_t on_link(int from, int to, std::uint64_t hash) {
  return hash == 0 ? 0 : mix(hash, (static_cast<std::uint64_t>(from) << 32) + to);
}

/// It leaves room in a Description for the dimension of a cut, which may be all that differs.
std::string describe_shapes(Views views) {
  constexpr std::size_t most_characters = 52;
  std::string text;
  for (const View& view : views) {
    const std::string shape = describe_shape(view);
    if (!text.empty() && text.size() + shape.size() > most_characters) return text + ", ...";
    text += (text.empty() ? "" : ", ") + shape;
  }
  return text;
}

/// Data as the comparison in full needs it.
struct Description {
  SignatureHash signature{};
  std::array<ShapeHash, 2> shapes{};  ///< Of the views, and of the cuts that made them.
  ShortText<96> shape_text{};

  [[nodiscard]] bool differs_in_shape(const Description& other, std::size_t which = 0) const {
    const ShapeHash& own = shapes[which];
    return own.form != 0 && own.form == other.shapes[which].form &&
           own.shape != other.shapes[which].shape;
  }
};

Description describe(const View& view) {
  return {SignatureHash(view), {ShapeHash(Views(&view, 1))}, ShortText<96>(describe_shape(view))};
}

Description describe(const Claim& claim) {
  std::string shapes = describe_shapes(claim.data);
  if (!claim.data.empty()) shapes = (claim.is_sharded ? "shards of shape " : "shape ") + shapes;
  for (const Claim::Cut& cut : claim.cuts) {
    shapes += &cut != claim.cuts.data() ? " and "
              : shapes.empty()          ? "split and concat dimensions "
                                        : " along dimension ";
    shapes += std::to_string(cut.dimension);
  }
  return {claim.wire ? SignatureHash(unbound_view(*claim.wire, count_elements(claim.data)))
                     : SignatureHash(claim.data),
          {ShapeHash(claim.data), ShapeHash(std::span(claim.cuts))},
          ShortText<96>(shapes)};
}

/// A tensor of a list. Its form includes its place there.
struct ListedTensor {
  std::uint64_t form = 0;
  std::uint64_t shape = 0;
  std::int64_t first_element = 0;
  ShortText<40> text{};
};

std::vector<ListedTensor> list_tensors(Views views) {
  std::vector<ListedTensor> tensors;
  std::int64_t before = 0;
  for (const View& view : views) {
    if (const ShapeHash hash(Views(&view, 1)); hash.form != 0) {
      tensors.push_back(
          {mix(hash.form, before), hash.shape, before, ShortText<40>(describe_shape(view))});
    }
    before += elements_of(view);
  }
  return tensors;
}

std::string describe_call(std::string_view call, const Claim& claim) {
  if (claim.window.number != 0) {
    return (claim.window.is_dropped ? "drops Window "
                                    : "calls " + std::string(call) + "() on Window ") +
           std::to_string(claim.window.number);
  }
  std::string arguments;
  const auto add = [&](std::string_view text) {
    arguments.append(arguments.empty() ? "" : ", ").append(text);
  };
  if (claim.others.describe) add(claim.others.describe());
  if (claim.op) add(name(*claim.op));
  if (claim.reproducible) add("reproducible");
  if (claim.converts) add("convert");
  if (claim.root) add("root " + std::to_string(*claim.root));
  if (claim.is_sharded) {
    add("shards of");
    for (const View& shard : claim.data)
      arguments += ' ' + std::to_string(claim.wire ? count_elements({&shard, 1}) : shard.size());
    arguments += claim.wire ? " elements" : " bytes";
  }
  return "calls " + std::string(call) + '(' + arguments + ')';
}

/// The comparison of the ranks' claims in full. Each of its stages adds the steps of the next.
class Comparison {
 public:
  Comparison(Schedule& schedule, const Claim& claim)
      : schedule_(schedule), claim_(claim), refusal_(claim.refusal), all_(schedule.ranks()) {}

  void begin() {
    own_.voting = claim_.voting;
    own_.changes_route = claim_.changes_route;
    own_.has_data = !claim_.data.empty();
    if (claim_.window.is_dropped) own_.dropped_window = claim_.window.number;
    if (!refusal_) {
      note_failure([&] {
        own_.call_hash = hash_call(schedule_.call(), claim_);
        own_.call = ShortText<128>(describe_call(schedule_.call(), claim_));
        own_.data = describe(claim_);
        tensors_ = list_tensors(claim_.data);
        own_.tensors = tensors_.size();
      });
    }
    add_statements([this] {
      require_same_route();
      require_same_voting();
      require_same_call();
      require_same_shapes(0);
      require_same_shapes(1);
    });
    schedule_.then([this] { claim_.has_parts ? add_parts() : add_tensors(); });
  }

 private:
  struct Statement {
    Refusal refusal{};
    std::uint64_t call_hash = 0;
    ShortText<128> call{};
    Description data{};
    std::size_t tensors = 0;
    std::uint64_t dropped_window = 0;
    Claim::Voting voting{};
    bool changes_route = false;
    bool has_data = false;

    friend std::ostream& operator<<(std::ostream& out, const Statement& one) {
      out << one.call.get();
      return one.has_data ? out << " on " << one.data.signature : out;
    }
  };

  template <class Work>
  void note_failure(const Work& work) {
    try {
      work();
    } catch (...) {
      refusal_ = std::current_exception();
    }
  }

  /// Gives every rank all the statements. All throw the first refusal, or what `judge` does.
  template <class Judge>
  void add_statements(Judge judge) {
    if (refusal_) own_.refusal = Refusal(refusal_);
    add_all_gather_of_records(schedule_, std::as_bytes(std::span(&own_, 1)),
                              std::as_writable_bytes(std::span(all_)));
    schedule_.then([this, judge] {
      // A destructor cannot throw, so its rank goes on to calls that the others may never make.
      const auto drops_another = [&](const Statement& one) {
        return one.dropped_window != own_.dropped_window;
      };
      if (std::ranges::any_of(all_, drops_another)) schedule_.refuse_later_collectives();
      if (!refusal_) {
        note_failure([&] {
          for (std::size_t rank = 0; rank < all_.size(); ++rank) {
            if (all_[rank].refusal.code != 0) all_[rank].refusal.throw_as_found_by(rank);
          }
          judge();
        });
      }
      if (refusal_) schedule_.end_in_step(refusal_);
    });
  }

  void require_same_route() const {
    const auto other = std::ranges::find(all_, !all_[0].changes_route, &Statement::changes_route);
    if (other == all_.end()) return;
    if (claim_.tags != nullptr) claim_.tags->set_compared_options(false);
    fail(ErrorCode::mismatch, schedule_.call(), ": ranks 0 and ", other - all_.begin(),
         " differ in the option shared_memory");
  }

  void require_same_voting() const {
    const auto other = std::ranges::find_if(
        all_, [&](const Statement& one) { return one.voting != all_[0].voting; });
    if (other == all_.end()) return;
    if (claim_.tags != nullptr) claim_.tags->set_compared_options(false);
    const bool is_by_option =
        other->voting == Claim::Voting::by_option || all_[0].voting == Claim::Voting::by_option;
    fail(ErrorCode::mismatch, schedule_.call(), ": ranks 0 and ", other - all_.begin(),
         " differ in ", is_by_option ? "the option agree" : "DTPACK_CHECK, with agree off");
  }

  void require_same_call() const {
    const Statement& first = all_[0];
    const auto other = std::ranges::find_if(
        all_, [&](const Statement& one) { return one.call_hash != first.call_hash; });
    if (other == all_.end()) return;
    fail(ErrorCode::mismatch, schedule_.call(), ": rank 0 ", first, ", but rank ",
         other - all_.begin(), ' ', *other);
  }

  void require_same_shapes(std::size_t which) const {
    std::map<std::uint64_t, std::size_t> first_of_form;
    for (std::size_t rank = 0; rank < all_.size(); ++rank) {
      const Description& data = all_[rank].data;
      const std::size_t first = first_of_form.emplace(data.shapes[which].form, rank).first->second;
      if (!data.differs_in_shape(all_[first].data, which)) continue;
      fail(ErrorCode::mismatch, schedule_.call(), ": rank ", first, " has ",
           all_[first].data.shape_text.get(), ", but rank ", rank, " has ", data.shape_text.get());
    }
  }

  /// Ranks that cut a list differently may still have some tensors in the same places.
  void add_tensors() {
    const auto is_like_first = [&](const Statement& one) {
      return one.data.shapes[0].form == all_[0].data.shapes[0].form;
    };
    const std::size_t most = std::ranges::max(all_, {}, &Statement::tensors).tensors;
    if (most < 2 || std::ranges::all_of(all_, is_like_first)) return;
    note_failure([&] {
      tensors_.resize(most);
      all_tensors_.resize(most * all_.size());
    });
    add_statements([] {});
    schedule_.then([this] {
      add_all_gather_of_records(schedule_, std::as_bytes(std::span(tensors_)),
                                std::as_writable_bytes(std::span(all_tensors_)));
      schedule_.then([this] {
        note_failure([&] { require_same_tensors(); });
        add_statements([] {});
      });
    });
  }

  void require_same_tensors() const {
    std::map<std::uint64_t, std::size_t> first_of_form;
    for (std::size_t i = 0; i < all_tensors_.size(); ++i) {
      const ListedTensor& tensor = all_tensors_[i];
      const std::size_t first = first_of_form.emplace(tensor.form, i).first->second;
      if (tensor.shape == all_tensors_[first].shape) continue;
      fail(ErrorCode::mismatch, schedule_.call(), ": from element ", tensor.first_element,
           " on, rank ", first / tensors_.size(), " has shape ", all_tensors_[first].text.get(),
           ", but rank ", i / tensors_.size(), " has shape ", tensor.text.get());
    }
  }

  /// Each rank describes what it sends to every rank that may expect something of it.
  void add_parts() {
    const int rank = schedule_.rank();
    for (int peer = 0; peer < schedule_.ranks(); ++peer) {
      if (!claim_.root || claim_.root == rank || claim_.root == peer) links_[peer] = {};
    }
    note_failure([&] {
      for (const auto [peer, view] : claim_.sends) links_[peer].sent = describe(*view);
      for (const auto [peer, view] : claim_.receives) links_[peer].expected = describe(*view);
    });
    Round& round = add_round(schedule_, Contents::records);
    for (auto& [peer, link] : links_) {
      if (peer == rank) {
        link.arriving = link.sent;
      } else {
        round.send(peer, &link.sent, sizeof link.sent);
        round.receive(peer, &link.arriving, sizeof link.arriving);
      }
    }
    schedule_.then([this] {
      if (!refusal_) note_failure([&] { require_matching_parts(); });
      add_statements([] {});
    });
  }

  void require_matching_parts() const {
    const int rank = schedule_.rank();
    for (const auto& [peer, link] : links_) {
      if (link.arriving.signature != link.expected.signature) {
        fail(ErrorCode::mismatch, schedule_.call(), ": rank ", peer, " sends rank ", rank, ' ',
             link.arriving.signature, ", but rank ", rank, " expects ", link.expected.signature,
             claim_.converts ? "; with convert, every floating-point type counts as float64" : "");
      }
      if (link.arriving.differs_in_shape(link.expected)) {
        fail(ErrorCode::mismatch, schedule_.call(), ": rank ", peer, " sends rank ", rank,
             " shape ", link.arriving.shape_text.get(), ", but rank ", rank, " expects shape ",
             link.expected.shape_text.get());
      }
    }
  }

  struct Link {
    Description sent;
    Description arriving;
    Description expected;
  };

  Schedule& schedule_;
  const Claim& claim_;
  std::exception_ptr refusal_;
  Statement own_;
  std::vector<Statement> all_;
  std::map<int, Link> links_;
  std::vector<ListedTensor> tensors_;
  std::vector<ListedTensor> all_tensors_;  ///< Equally many for each rank, padded with zeros.
};

}  // namespace

Vote Claim::vote(std::string_view call, int rank, int ranks) const {
  // What all ranks must have alike is compared along the links of a ring.
  const auto around_ring = [&](std::uint64_t hash) {
    return on_link(rank, ranks, hash) - on_link(rank + 1 < ranks ? rank + 1 : 0, ranks, hash);
  };
  if (refusal) return {.refusals = 1, .calls = around_ring(1)};
  const ShapeHash own(data);
  const ShapeHash own_cuts{std::span(cuts)};
  Vote vote{.calls = around_ring(hash_call(call, *this)),
            .forms = around_ring(own.form + own_cuts.form + aborts),
            .shapes = around_ring(own.shape + own_cuts.shape),
            .orders = around_ring(order) + tally};
  const auto add = [&](std::uint64_t sign, int from, int to, const View* view) {
    const ShapeHash part(Views(view, 1));
    vote.calls += sign * on_link(from, to, hash_signature({view, 1}));
    vote.forms += sign * on_link(from, to, part.form);
    vote.shapes += sign * on_link(from, to, part.shape);
  };
  for (const auto [peer, view] : sends) add(1, rank, peer, view);
  for (const auto [peer, view] : receives) add(-1, peer, rank, view);
  return vote;
}

void add_agreement(Schedule& schedule, const Claim& claim, SmallReduction& carrier) {
  carrier.add_steps(ShortVote(claim.vote(schedule.call(), schedule.rank(), schedule.ranks()),
                              schedule.placement().gpu.has_value()));
  schedule.then([&schedule, &claim, &carrier] {
    if (carrier.votes().gpus == 0) schedule.share_data();
    if (carrier.votes().doubt != 0 || claim.refusal) add_comparison(schedule, claim);
  });
}

void add_comparison(Schedule& schedule, const Claim& claim) {
  schedule.make<Comparison>(schedule, claim).begin();
}

const ShortVote& add_agreement(Schedule& schedule, const Claim& claim) {
  auto& carrier = schedule.make<SmallReduction>(schedule, true);
  add_agreement(schedule, claim, carrier);
  return carrier.votes();
}

// This is Bruck's algorithm. A rank gathers the records from its own on, and turns them at the end.
void add_all_gather_of_records(Schedule& schedule, std::span<const std::byte> own,
                               std::span<std::byte> all, std::span<const std::int64_t> starts) {
  const int rank = schedule.rank();
  const int ranks = schedule.ranks();
  if (all.empty()) return;
  const auto start_of = [&](int other) {
    return starts.empty() ? other * std::ssize(own) : starts[other];
  };
  const auto bytes_of_first = [&](int count) {
    return start_of((rank + count) % ranks) + (rank + count < ranks ? 0 : std::ssize(all)) -
           start_of(rank);
  };
  std::ranges::copy(own, all.begin());
  for (int known = 1; known < ranks; known *= 2) {
    const int count = std::min(known, ranks - known);
    add_round(schedule, Contents::records)
        .send((rank + ranks - known) % ranks, all.data(), bytes_of_first(count))
        .receive((rank + known) % ranks, all.data() + bytes_of_first(known),
                 bytes_of_first(known + count) - bytes_of_first(known));
  }
  schedule.then([all, before = start_of(rank)] { std::ranges::rotate(all, all.end() - before); });
}

Refusal::Refusal(const std::exception_ptr& exception) {
  const auto note = [&](ErrorCode its_code, const char* cause) {
    code = static_cast<int>(its_code);
    message = ShortText<512>(cause);
  };
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    note(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    note(ErrorCode::out_of_memory, "out of host memory");
  } catch (const std::exception& error) {
    note(ErrorCode::invalid_argument, error.what());
  } catch (...) {
    note(ErrorCode::invalid_argument, "an exception of an unknown type");
  }
}

void Refusal::throw_as_found_by(std::size_t rank) const {
  fail(static_cast<ErrorCode>(code), message.get(), " (found by rank ", rank, ")");
}

}  // namespace dtpack::detail
