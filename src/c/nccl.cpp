#include "c/comm.hpp"

namespace dt = dtpack;
using namespace dtpack::c;

dtpack_error_code dtpack_comm_from_nccl(ncclComm* communicator, dtpack_comm** result) {
  return create(result, [&] { return dt::Comm(communicator); });
}

dtpack_error_code dtpack_comm_nccl(const dtpack_comm* bootstrap, dtpack_comm** result) {
  return create(result, [&] { return dt::Comm::nccl(value_of(bootstrap, "bootstrap")); });
}
