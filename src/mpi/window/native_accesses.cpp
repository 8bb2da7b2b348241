#include "mpi/window/native_accesses.hpp"

#include <utility>

#include "mpi/backend/private_communicator.hpp"
#include "mpi/datatype/buffer.hpp"
#include "mpi/datatype/datatype.hpp"
#include "mpi/datatype/predefined.hpp"
#include "mpi/policy.hpp"
#include "type/basic_info.hpp"
#include "view/view_access.hpp"

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

namespace dtpack::mpi {
namespace {

/// MPI's own answer, whatever dtpack has been told to give it.
bool has_cuda_support_on() {
#ifdef OMPI_HAVE_MPI_EXT_CUDA
  return MPIX_Query_cuda_support() != 0;
#else
  return false;
#endif
}

/// Whether other ranks of the job may be making a window of their own at the same time.
bool is_part_of_world(MPI_Comm communicator) {
  int relation = MPI_UNEQUAL;
  MPI_Comm_compare(communicator, MPI_COMM_WORLD, &relation);
  return relation == MPI_UNEQUAL;
}

/// MPI_OP_NULL unless every MPI computes what dtpack's `op` does for `type`.
/// Open MPI saturates 8- and 16-bit sums, some MPIs compare unsigned integers as signed, and their
/// min and max of reals treat NaN and -0 by the order of the operands.
MPI_Op trusted_op(Basic type, Op op) {
  const bool is_signed = type == Basic::int32 || type == Basic::int64;
  const bool is_integer = is_signed || type == Basic::uint32 || type == Basic::uint64;
  if (!is_integer && type != Basic::float32 && type != Basic::float64) return MPI_OP_NULL;
  if (op == Op::replace) return MPI_REPLACE;
  if (op == Op::sum) return MPI_SUM;
  if (op == Op::prod) return MPI_PROD;
  if (is_signed && op == Op::min) return MPI_MIN;
  if (is_signed && op == Op::max) return MPI_MAX;
  if (is_integer && op == Op::band) return MPI_BAND;
  if (is_integer && op == Op::bor) return MPI_BOR;
  return is_integer && op == Op::bxor ? MPI_BXOR : MPI_OP_NULL;
}

}  // namespace

using detail::ViewAccess;
using Kind = detail::Access::Kind;

std::unique_ptr<NativeAccesses> NativeAccesses::make(MPI_Comm communicator, const View& memory) {
  if (policy.windows_fail_with_cuda && on_any_rank(communicator, has_cuda_support_on()))
    return nullptr;
  if (policy.windows_of_parts_collide && on_any_rank(communicator, is_part_of_world(communicator)))
    return nullptr;
  auto accesses = std::make_unique<NativeAccesses>();
  MPI_Win window = MPI_WIN_NULL;
  void* const base = memory.size() > 0 ? ViewAccess::lowest_pointer(memory) : nullptr;
  // Open MPI 4 cannot on one rank under MPI_THREAD_MULTIPLE, for example.
  const int code = MPI_Win_create(base, memory.size(), 1, MPI_INFO_NULL, communicator, &window);
  if (on_any_rank(communicator, code != MPI_SUCCESS)) return nullptr;
  accesses->window_ = window;
  DTPACK_MPI_CALL(MPI_Win_set_errhandler, window, MPI_ERRORS_RETURN);
  return accesses;
}

NativeAccesses::~NativeAccesses() {
  // After an exception the other ranks are elsewhere, and to wait for them would hide it for ever.
  if (window_ != MPI_WIN_NULL && is_running() && std::uncaught_exceptions() <= exceptions_)
    MPI_Win_free(&window_);
}

bool NativeAccesses::try_add(const detail::Access& access, const View& remote,
                             std::uintptr_t remote_base) {
  const detail::ViewLayout layout(remote);
  const detail::Nest& nest = layout.nest();
  if (remote.size() > max_count || has_negative_stride(nest) || has_too_many_listed_blocks(nest))
    return false;
  const std::uintptr_t first = ViewAccess::address(remote, nest.offset);
  Basic word = Basic::byte;
  MPI_Op op = MPI_OP_NULL;
  if (access.kind == Kind::accumulate) {
    word = detail::matching_type(*detail::node_of(access.target.layout).summary.basic);
    op = trusted_op(word, access.op);
    if (op == MPI_OP_NULL || (alignment_bits(nest) | first) % Type(word).size() != 0) return false;
  }

  const auto count = static_cast<int>(remote.size() / Type(word).size());
  MpiBuffer target = nest.is_dense() ? MpiBuffer{nullptr, count, to_named(word)}
                                     : datatype_buffer(remote, nest, word);
  Call& call = calls_.emplace_back(access, word);
  call.op = op;
  call.displacement = static_cast<MPI_Aint>(first - remote_base);
  call.target = std::move(target);
  return true;
}

NativeAccesses::Call::Call(const detail::Access& access, Basic its_word)
    : kind(access.kind),
      rank(access.target.peer),
      view(access.local),
      local(view, {}, {.alignment = Type(its_word).size()}),
      word(its_word) {
  local.allocate(detail::StagedView::Release::at_once);
  if (kind != Kind::get) local.pack();
}

void NativeAccesses::Call::start(MPI_Win window) const {
  MPI_Datatype named = to_named(word);
  const auto count = static_cast<int>(local.size() / Type(word).size());
  if (kind == Kind::put) {
    DTPACK_MPI_CALL(MPI_Put, local.data(), count, named, rank, displacement, target.count,
                    target.datatype, window);
  } else if (kind == Kind::get) {
    DTPACK_MPI_CALL(MPI_Get, local.data(), count, named, rank, displacement, target.count,
                    target.datatype, window);
  } else {
    DTPACK_MPI_CALL(MPI_Accumulate, local.data(), count, named, rank, displacement, target.count,
                    target.datatype, op, window);
  }
}

void NativeAccesses::run() {
  const std::list<Call> calls = std::exchange(calls_, {});
  // A rank that has failed still ends the epoch, since the others wait for that.
  std::exception_ptr failure;
  try {
    DTPACK_MPI_CALL(MPI_Win_fence, MPI_MODE_NOPRECEDE, window_);
    for (const Call& call : calls) call.start(window_);
  } catch (...) {
    failure = std::current_exception();
  }
  const int code = MPI_Win_fence(MPI_MODE_NOSUCCEED, window_);
  if (failure) std::rethrow_exception(failure);
  check("MPI_Win_fence", code);
  for (const Call& call : calls) {
    if (call.kind == Kind::get) call.local.unpack();
  }
}

}  // namespace dtpack::mpi
