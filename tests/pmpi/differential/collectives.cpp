// Scenarios of collectives.
#include <algorithm>
#include <deque>
#include <functional>

#include "calls.hpp"
#include "communicator.hpp"
#include "requests.hpp"
#include "scenarios.hpp"

namespace dtpack::differential {
namespace {

/// How a collective describes the blocks on one side.
enum class Shape {
  single,   ///< One block.
  regular,  ///< One for each peer, all with the same count and type.
  varying,  ///< Each has its own count and displacement.
  typed,    ///< Each has its own type too.
};

/// The arguments for one side. A rank that does not use them passes what they start as.
struct Side {
  void* base = reinterpret_cast<void*>(0x18);
  int count = -7;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  Numbers counts;
  Numbers displacements;
  std::vector<MPI_Datatype> types;
  Buffer buffer;
};

struct Arguments {
  Side out;
  Side in;
  int root = 0;
  MPI_Comm comm = MPI_COMM_NULL;
};

enum class Flow { broadcast, to_root, from_root, everyone, neighbours };

struct Collective {
  Flow flow;
  Shape out;
  Shape in;
  int (*call)(const Arguments& a, Form form, bool large, MPI_Request* request);
};

#if MPI_VERSION >= 4
#define PERSISTENT(large, Name, ...) NOTED_LARGE(large, MPI_##Name##_init, __VA_ARGS__)
#elif OMPI_MAJOR_VERSION >= 5
#define PERSISTENT(large, Name, ...) NOTED(MPI_##Name##_init, __VA_ARGS__)
#else
#define PERSISTENT(large, Name, ...) NOTED(MPIX_##Name##_init, __VA_ARGS__)
#endif

#define FORMS(Name, name, ...)                                                              \
  [](const Arguments& a, Form form, bool large, MPI_Request* request) {                     \
    if (form == Form::blocking) return NOTED_LARGE(large, MPI_##Name, __VA_ARGS__, a.comm); \
    if (form == Form::nonblocking)                                                          \
      return NOTED_LARGE(large, MPI_I##name, __VA_ARGS__, a.comm, request);                 \
    return PERSISTENT(large, Name, __VA_ARGS__, a.comm, MPI_INFO_NULL, request);            \
  }
#define ONE(side) a.side.base, a.side.count, a.side.type
#define VARYING(side) a.side.base, a.side.counts, a.side.displacements, a.side.type
#define TYPED(side) a.side.base, a.side.counts, a.side.displacements, a.side.types.data()

using enum Flow;
using enum Shape;

const std::vector<Collective> group_collectives = {
    {broadcast, single, single, FORMS(Bcast, bcast, ONE(in), a.root)},
    {to_root, single, regular, FORMS(Gather, gather, ONE(out), ONE(in), a.root)},
    {to_root, single, varying, FORMS(Gatherv, gatherv, ONE(out), VARYING(in), a.root)},
    {from_root, regular, single, FORMS(Scatter, scatter, ONE(out), ONE(in), a.root)},
    {from_root, varying, single, FORMS(Scatterv, scatterv, VARYING(out), ONE(in), a.root)},
    {everyone, single, regular, FORMS(Allgather, allgather, ONE(out), ONE(in))},
    {everyone, single, varying, FORMS(Allgatherv, allgatherv, ONE(out), VARYING(in))},
    {everyone, regular, regular, FORMS(Alltoall, alltoall, ONE(out), ONE(in))},
    {everyone, varying, varying, FORMS(Alltoallv, alltoallv, VARYING(out), VARYING(in))},
    {everyone, typed, typed, FORMS(Alltoallw, alltoallw, TYPED(out), TYPED(in))},
};

const std::vector<Collective> neighbour_collectives = {
    {neighbours, single, regular, FORMS(Neighbor_allgather, neighbor_allgather, ONE(out), ONE(in))},
    {neighbours, single, varying,
     FORMS(Neighbor_allgatherv, neighbor_allgatherv, ONE(out), VARYING(in))},
    {neighbours, regular, regular, FORMS(Neighbor_alltoall, neighbor_alltoall, ONE(out), ONE(in))},
    {neighbours, varying, varying,
     FORMS(Neighbor_alltoallv, neighbor_alltoallv, VARYING(out), VARYING(in))},
    {neighbours, typed, typed,
     FORMS(Neighbor_alltoallw, neighbor_alltoallw, TYPED(out), TYPED(in))},
};

const Collective& random_collective(Random& random, Communicator::Kind kind) {
  const auto& table =
      kind == Communicator::Kind::topology ? neighbour_collectives : group_collectives;
  return table[random.below(static_cast<int>(table.size()))];
}

/// Whether this MPI takes one rank's counts to be in the type of another.
bool needs_equal_type_sizes(const Collective& collective, const Communicator& comm) {
  const bool is_allgatherv =
      collective.flow == everyone && collective.out == single && collective.in == varying;
  return is_allgatherv ||
         (is_open_mpi && comm.is_inter && (collective.in == varying || collective.out == varying));
}

/// Lays out blocks of `lengths` records. If they share a type, it holds `type_records` of them.
/// An empty block has a count of zero, since both MPIs hang where that meets an empty type.
Side make_side(Round& round, Shape shape, const Record& record, int type_records,
               const std::vector<int>& lengths) {
  constexpr Use use = Use::collective;
  const int blocks = static_cast<int>(lengths.size());
  Side side;
  if (shape == typed) {
    std::vector<Block> made;
    made.reserve(blocks);
    for (const int length : lengths) made.push_back(random_block(round, record, length, use));
    side.buffer = Buffer(round, made);
    for (const Block& block : side.buffer.blocks) {
      side.counts.push_back(block.count);
      side.displacements.push_back(block.displacement_bytes);
      side.types.push_back(block.type->handle);
    }
  } else {
    std::vector<int> starts(blocks);
    int end = 0;
    for (const int i : round.own.order(blocks)) {
      starts[i] = end + (shape == varying ? round.own.below(2) : 0);
      end = starts[i] + lengths[i] / type_records;
    }
    for (int i = 0; i < blocks; ++i) {
      side.counts.push_back(lengths[i] / type_records);
      side.displacements.push_back(starts[i]);
    }
    side.count = lengths.front() / type_records;
    side.buffer = Buffer(round, {{round.type(record, {type_records, end, use}), end}});
  }
  side.base = side.buffer.base;
  side.type = side.buffer.type;
  return side;
}

/// One rank's part in one collective.
class Call {
 public:
  /// Rank 1 takes every block to be `excess_records` longer than the others do.
  Call(Round& round, const Communicator& comm, const Collective& collective, int most_bytes,
       int excess_records = 0)
      : form(random_form(round.shared)), collective_(collective), large_(round.own.one_in(4)) {
    Random& shared = round.shared;
    const Record record = random_record(shared);
    const Flow flow = collective.flow;
    const bool in_place =
        shared.one_in(3) && !comm.is_inter && flow != neighbours && flow != broadcast;
    // The others may pass blocks on in packed form.
    const bool sends_directly =
        flow == neighbours || (!in_place && collective.out != single && collective.in != single);
    // A block that only one of its two ranks takes for empty would leave a message behind.
    const bool may_be_empty = excess_records == 0;
    const int grain =
        std::max(random_length(shared, record, most_bytes, !sends_directly), may_be_empty ? 0 : 2) +
        (comm.rank == 1 ? excess_records : 0);
    // Between groups, MPICH's other broadcasts can deliver bytes that depend on earlier calls.
    if (flow == broadcast && comm.is_inter && is_mpich) form = Form::blocking;
    const bool is_root = choose_root(shared, comm);
    const bool is_leaf = comm.is_inter ? arguments.root >= 0 : !(is_root && in_place);

    const std::uint64_t lengths_seed = shared.bits();
    // Only what a call lets differ between blocks may depend on their sender or their receiver.
    const bool is_uneven = collective.out >= varying || collective.in >= varying;
    const auto length = [&](int from, int to) {
      if (!is_uneven || !may_be_empty) return grain;
      if (collective.out == single) to = -1;
      if (collective.in == single) from = -1;
      return grain * Random(mix(lengths_seed, in_place ? (from + 2) * (to + 2) : from * 8 + to))
                         .pick({0, 1, 1, 2});
    };
    std::vector<int> sent(comm.destinations.size());
    std::vector<int> received(comm.sources.size());
    std::ranges::transform(comm.destinations, sent.begin(),
                           [&](int to) { return length(comm.rank, to); });
    std::ranges::transform(comm.sources, received.begin(),
                           [&](int from) { return length(from, comm.rank); });
    if (collective.out == single) sent = {length(comm.rank, 0)};

    const bool sends = flow == to_root     ? is_leaf
                       : flow == from_root ? is_root
                                           : flow != broadcast && !in_place;
    const bool receives = flow == to_root ? is_root : flow == from_root ? is_leaf : true;

    const auto side = [&](Shape shape, const std::vector<int>& lengths) {
      const bool whole = round.own.one_in(2) || needs_equal_type_sizes(collective, comm);
      const int type_records = whole ? std::max(grain, 1) : round.own.divisor_of(grain);
      // A rank without neighbours still passes a buffer and arrays.
      return make_side(round, shape, record, type_records,
                       lengths.empty() ? std::vector{grain} : lengths);
    };
    if (sends) arguments.out = side(collective.out, sent);
    if (receives) arguments.in = side(collective.in, received);
    if (in_place && (is_root || flow == everyone)) {
      note("in place");
      (flow == from_root ? arguments.in : arguments.out).base = MPI_IN_PLACE;
    }
    arguments.comm = comm.handle;
    operation.written = &arguments.in.buffer;
    operation.read = &arguments.out.buffer;
  }

  int make() {
    operation.is_persistent_collective = form == Form::persistent;
    const int code = collective_.call(arguments, form, large_, &operation.request);
    if (form == Form::blocking || code != MPI_SUCCESS) {
      note(text(arguments.in.buffer.hash(), " ", arguments.out.buffer.hash()));
    }
    return code;
  }

  Form form;
  Arguments arguments;
  Operation operation;

 private:
  /// @returns whether it is this rank.
  bool choose_root(Random& shared, const Communicator& comm) {
    const int number = shared.below(6);
    const bool in_roots_group = shared.one_in(2) == comm.in_first_group || !comm.is_inter;
    arguments.root = number % (in_roots_group ? comm.size : static_cast<int>(comm.sources.size()));
    const bool is_root = in_roots_group && arguments.root == comm.rank;
    if (comm.is_inter && in_roots_group) arguments.root = is_root ? MPI_ROOT : MPI_PROC_NULL;
    note(text("root ", arguments.root));
    return is_root;
  }

  const Collective& collective_;
  bool large_;
};

}  // namespace

void play_collectives(Round& round) {
  using Kind = Communicator::Kind;
  const Kind kind = round.shared.pick(
      {Kind::intra, Kind::intra, Kind::intra, Kind::inter, Kind::topology, Kind::topology});
  const Communicator comm(round, kind);
  std::deque<Call> calls;
  for (int left = round.shared.between(1, 3); left > 0; --left) {
    calls.emplace_back(round, comm, random_collective(round.shared, kind), 256 << 10);
  }
  std::vector<Operation*> in_flight;
  std::vector<Operation*> persistent;
  for (Call& call : calls) {
    call.make();
    if (call.form != Form::blocking) in_flight.push_back(&call.operation);
    if (call.form == Form::persistent) persistent.push_back(&call.operation);
    // Open MPI does not keep the types of a persistent collective alive.
    if (round.own.one_in(3) && !(is_open_mpi && call.form == Form::persistent)) {
      call.arguments.out.buffer.free_types();
      call.arguments.in.buffer.free_types();
    }
  }
  start(round, persistent);
  complete(round, in_flight);
  // Completion has put new data into the buffers.
  for (int restarts = round.shared.below(3); restarts > 0 && !persistent.empty(); --restarts) {
    start(round, persistent);
    complete(round, persistent);
  }
}

void play_bad_collective_argument(Round& round) {
  using Kind = Communicator::Kind;
  const Kind kind = round.shared.pick({Kind::intra, Kind::intra, Kind::topology});
  const Communicator comm(round, kind);
  const Collective& collective = random_collective(round.shared, kind);
  Call call(round, comm, collective, 4 << 10);
  const bool has_root = collective.flow != everyone && collective.flow != neighbours;
  const std::string argument =
      round.shared.pick({"count", "type", "commit", has_root ? "root" : "comm"});
  // Open MPI goes on to use a null communicator once the error handler has returned.
  if (is_open_mpi && argument == "comm") return;
  // Nor does it check that the type which a scatter receives has been committed.
  if (is_open_mpi && argument == "commit" && collective.flow == from_root) return;
  note("bad " + argument);
  // Every rank must fail, or the others would wait for it.
  const Type uncommitted = uncommitted_type();
  for (Side* const side : {&call.arguments.out, &call.arguments.in}) {
    if (argument == "count") {
      side->count = -1;
      side->counts = {};
      for (int i = 0; i < 8; ++i) side->counts.push_back(-1);
    }
    if (argument == "type" || argument == "commit") {
      side->type = argument == "type" ? MPI_DATATYPE_NULL : uncommitted->handle;
      std::ranges::fill(side->types, side->type);
    }
  }
  if (argument == "root") call.arguments.root = comm.size;
  if (argument == "comm") call.arguments.comm = MPI_COMM_NULL;
  call.make();
}

void play_misfit_collective(Round& round) {
  if (round.ranks != 2) return;
  const Communicator comm(round, Communicator::Kind::intra);
  const Collective& collective = random_collective(round.shared, Communicator::Kind::intra);
  const Flow flow = collective.flow;
  const int excess_records = round.shared.pick({-1, 1});
  Call call(round, comm, collective, 1 << 10, excess_records);
  call.operation.may_fail = true;
  if (is_open_mpi && flow == everyone) {
    // Which class Open MPI gives in the other forms, or version 5 in MPI_Alltoallw, is a race.
    call.form = Form::blocking;
    if (open_mpi_version >= 5 && collective.in == typed) return;
  }
  // MPICH aborts or hangs in the blocking forms of its broadcast and its allgathers.
  const bool spreads = collective.out == single && flow != to_root;
  if (spreads && is_mpich) call.form = Form::nonblocking;
  // In these MPI receives into a buffer of its own, and hands on the bytes that nothing wrote.
  const bool is_staged = is_open_mpi ? flow == to_root && collective.in == regular
                                     : spreads || call.arguments.out.base == MPI_IN_PLACE;
  const bool gets_too_little = (comm.rank == 1) == (excess_records > 0);
  if (is_staged || !gets_too_little) call.arguments.in.buffer.ignore_data();

  if (call.make() != MPI_SUCCESS || call.form == Form::blocking) return;
  if (call.form == Form::persistent) start(round, {&call.operation});
  complete(round, {&call.operation});
}

}  // namespace dtpack::differential
