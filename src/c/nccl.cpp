#include "c/bootstrap.hpp"

namespace dt = dtpack;
using namespace dtpack::c;

namespace {

dtpack_error_code nccl_over_ranks_of(const dtpack_comm* bootstrap,
                                     const dtpack_comm_options* options, dtpack_comm** result,
                                     const char* function = __builtin_FUNCTION()) {
  return guarded(
      [&] {
        const dt::Comm& ranks = value_of(bootstrap, "bootstrap");
        dt::CommOptions how;
        check_for_all_ranks(ranks, "Comm::nccl", function, [&] {
          required(result, "result");
          how = comm_options_of(options);
        });
        *result = new dtpack_comm{dt::Comm::nccl(ranks, how)};
      },
      function);
}

}  // namespace

dtpack_error_code dtpack_comm_from_nccl(ncclComm* communicator, dtpack_comm** result) {
  return create(result, [&] { return dt::Comm(communicator); });
}

dtpack_error_code dtpack_comm_from_nccl_with(ncclComm* communicator,
                                             const dtpack_comm_options* options,
                                             dtpack_comm** result) {
  return create(result, [&] { return dt::Comm(communicator, comm_options_of(options)); });
}

dtpack_error_code dtpack_comm_nccl(const dtpack_comm* bootstrap, dtpack_comm** result) {
  return nccl_over_ranks_of(bootstrap, nullptr, result);
}

dtpack_error_code dtpack_comm_nccl_with(const dtpack_comm* bootstrap,
                                        const dtpack_comm_options* options, dtpack_comm** result) {
  return nccl_over_ranks_of(bootstrap, options, result);
}

dtpack_error_code dtpack_comm_nccl_from_bootstrap(const dtpack_bootstrap* bootstrap,
                                                  const dtpack_comm_options* options,
                                                  dtpack_comm** result) {
  return create_over(
      bootstrap, options, result, "Comm::nccl",
      [](dt::Bootstrap& ranks, const auto& how) { return dt::Comm::nccl(ranks, how); });
}
