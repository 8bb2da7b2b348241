#include "call.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <ostream>
#include <utility>

#include "model/arithmetic.hpp"

namespace dtpack::test {
namespace {

using enum Collective;

bool combines(Collective collective) { return std::ranges::count(reductions, collective) > 0; }

std::vector<View> views_of(const std::vector<Tensor>& tensors) {
  std::vector<View> views;
  views.reserve(tensors.size());
  for (const Tensor& tensor : tensors) views.push_back(tensor.view());
  return views;
}

}  // namespace

const char* name(Collective collective) {
  constexpr std::array names{"broadcast",  "all_reduce", "reduce",  "reduce_scatter",
                             "all_gather", "gather",     "scatter", "all_to_all"};
  return names.at(static_cast<std::size_t>(collective));
}

bool has_shards(Collective collective) {
  return collective != broadcast && collective != all_reduce && collective != reduce;
}

std::ostream& operator<<(std::ostream& out, const Arguments& arguments) {
  return out << name(arguments.type) << ' ' << testing::PrintToString(arguments.shape) << ", "
             << name(arguments.op) << ", root " << arguments.root << ", dimension "
             << arguments.dimension << ", variant " << arguments.variant
             << (arguments.is_uneven ? ", uneven" : "") << (arguments.as_lists ? ", lists" : "");
}

Call::Call(Collective collective, Comm comm, Memory memory, Stream stream, Arguments arguments)
    : collective_(collective),
      comm_(std::move(comm)),
      memory_(memory),
      stream_(stream),
      arguments_(std::move(arguments)) {
  if (!has_shards(collective)) {
    add_data();
    return;
  }
  const bool is_root = comm_.rank() == arguments_.root;
  if (collective != scatter || is_root) {
    add_sources(collective != all_gather && collective != gather);
  }
  if (collective != gather || is_root) {
    add_destinations(collective != reduce_scatter && collective != scatter);
  }
}

std::int64_t Call::length(int from, int to) const {
  const std::int64_t even = arguments_.shape[arguments_.dimension];
  if (!arguments_.is_uneven || !has_shards(collective_)) return even;
  const int owner = collective_ == all_gather || collective_ == gather ? from : to;
  return even * ((1 + (collective_ == all_to_all ? from + 2 * to : owner)) % 3);
}

Shape Call::shape(std::int64_t length) const {
  Shape shape = arguments_.shape;
  shape[arguments_.dimension] = length;
  return shape;
}

/// What one rank gives another. Where it gives all the same, `to` is 0.
Bytes Call::given(int from, int to) const {
  const std::int64_t count = count_of(shape(length(from, to)));
  const int seed = (arguments_.variant * comm_.size() + to) * comm_.size() + from;
  if (arguments_.term) return reals(arguments_.type, std::vector(count, *arguments_.term));
  if (combines(collective_)) return values_for(arguments_.op, arguments_.type, count, seed);
  return random_bytes(count * Type(arguments_.type).size(), seed);
}

/// The same, or in a reduction what all the ranks' come to.
Bytes Call::arriving(int from, int to) const {
  if (!combines(collective_)) return given(from, to);
  if (arguments_.term || !is_defined(arguments_.op, arguments_.type)) return given(from, to);
  return reduced_values(arguments_.op, arguments_.type, count_of(shape(length(0, to))),
                        comm_.size(), (arguments_.variant * comm_.size() + to) * comm_.size());
}

Tensor Call::tensor(const Shape& shape, const Bytes& values) const {
  const std::size_t turn =
      comm_.rank() + arguments_.variant + sources_.size() + destinations_.size();
  return {arguments_.type, shape,
          arguments_.strides.value_or(static_cast<Tensor::Strides>(turn % 4)), memory_, values};
}

void Call::add_data() {
  const Bytes own = given(comm_.rank(), 0);
  const Bytes result = arriving(arguments_.root, 0);
  if (arguments_.as_lists) {
    const std::int64_t count = count_of(arguments_.shape);
    const std::int64_t cut = count * (1 + comm_.rank() % 3) / 4;
    for (const auto& [first, size] : {std::pair{std::int64_t{0}, cut}, {cut, count - cut}}) {
      destinations_.push_back(tensor({size}, part_of(own, {count}, 0, first, size)));
      results_.push_back(part_of(result, {count}, 0, first, size));
    }
  } else {
    destinations_.push_back(tensor(arguments_.shape, own));
    results_.push_back(result);
  }
  if (collective_ == reduce && comm_.rank() != arguments_.root) results_.clear();
}

void Call::add_sources(bool for_each_rank) {
  const int rank = comm_.rank();
  std::vector<Bytes> shards;
  std::int64_t total = 0;
  for (int to = 0; to < (for_each_rank ? comm_.size() : 1); ++to) {
    shards.push_back(given(rank, to));
    total += length(rank, to);
    if (arguments_.as_lists) sources_.push_back(tensor(shape(length(rank, to)), shards.back()));
  }
  if (arguments_.as_lists) return;
  sources_.push_back(tensor(shape(total), joined(shards, arguments_.shape, arguments_.dimension)));
}

void Call::add_destinations(bool for_each_rank) {
  const int to = collective_ == all_gather || collective_ == gather ? 0 : comm_.rank();
  std::int64_t total = 0;
  for (int index = 0; index < (for_each_rank ? comm_.size() : 1); ++index) {
    const int from = for_each_rank ? index : arguments_.root;
    results_.push_back(arriving(from, to));
    total += length(from, to);
    if (arguments_.as_lists) destinations_.push_back(tensor(shape(length(from, to)), {}));
  }
  if (arguments_.as_lists) return;
  results_ = {joined(results_, arguments_.shape, arguments_.dimension)};
  destinations_.push_back(tensor(shape(total), {}));
}

Request Call::make(bool blocks) const {
  const std::vector<View> from = views_of(sources_);
  std::vector<View> to = views_of(destinations_);
  if (arguments_.has_read_only_destination) to.back() = View(to.back().data(), to.back().type());
  Shards sent{.dimension = static_cast<std::int64_t>(arguments_.dimension)};
  Shards received = sent;
  for (int peer = 0; arguments_.is_uneven && peer < comm_.size(); ++peer) {
    sent.sizes.push_back(length(comm_.rank(), peer));
    received.sizes.push_back(length(peer, comm_.rank()));
  }
  return make_call(comm_, collective_, {from, to, sent, received}, arguments_, stream_, blocks);
}

#define CALL(function, ...) \
  (blocks ? (comm.function(__VA_ARGS__), Request()) : comm.i##function(__VA_ARGS__))

Request make_call(const Comm& comm, Collective collective, const CallViews& views,
                  const Arguments& arguments, Stream stream, bool blocks) {
  const auto& [from, to, sent, received] = views;
  const CollectiveOptions moving{.stream = stream, .checked = arguments.checked};
  const ReduceOptions reducing{
      .stream = stream, .checked = arguments.checked, .reproducible = arguments.reproducible};
  const int root = arguments.root;
  const Op op = arguments.op;
  const bool lists = arguments.as_lists;
  switch (collective) {
    case broadcast:
      return lists ? CALL(broadcast, to, root, moving) : CALL(broadcast, to[0], root, moving);
    case all_reduce:
      return lists ? CALL(all_reduce, to, op, reducing) : CALL(all_reduce, to[0], op, reducing);
    case reduce:
      return lists ? CALL(reduce, to, root, op, reducing) : CALL(reduce, to[0], root, op, reducing);
    case reduce_scatter:
      return lists ? CALL(reduce_scatter, from, to[0], op, reducing)
                   : CALL(reduce_scatter, from[0], to[0], op, sent, reducing);
    case all_gather:
      return lists ? CALL(all_gather, from[0], to, moving)
                   : CALL(all_gather, from[0], to[0], received, moving);
    case gather:
      return lists || to.empty() ? CALL(gather, from[0], to, root, moving)
                                 : CALL(gather, from[0], to[0], root, received, moving);
    case scatter:
      return lists || from.empty() ? CALL(scatter, from, to[0], root, moving)
                                   : CALL(scatter, from[0], to[0], root, sent, moving);
    case all_to_all:
      break;
  }
  return lists ? CALL(all_to_all, from, to, moving)
               : CALL(all_to_all, from[0], to[0], sent, received, moving);
}

#undef CALL

void Call::expect_result() const {
  if (results_.empty()) return expect_untouched();
  SCOPED_TRACE(testing::Message() << name(collective_) << " of " << arguments_);
  for (const Tensor& source : sources_) source.expect_untouched();
  for (std::size_t i = 0; i < results_.size(); ++i) destinations_[i].expect_holds(results_[i]);
}

void Call::expect_untouched() const {
  SCOPED_TRACE(testing::Message() << name(collective_) << " of " << arguments_);
  for (const Tensor& source : sources_) source.expect_untouched();
  for (const Tensor& destination : destinations_) destination.expect_untouched();
}

std::set<Bytes> Call::distinct_results() const {
  if (results_.empty()) expect_untouched();
  std::set<Bytes> distinct;
  const std::int64_t size = Type(arguments_.type).size();
  for (std::size_t i = 0; i < results_.size(); ++i) {
    const Bytes values = destinations_[i].values();
    for (auto each = values.begin(); each != values.end(); each += size) {
      if (each != values.begin() && std::equal(each, each + size, each - size)) continue;
      distinct.emplace(each, each + size);
    }
  }
  return distinct;
}

}  // namespace dtpack::test
