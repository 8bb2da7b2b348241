// The datatypes without gaps that MPI gets for staged data, in place of the program's.
#pragma once

#include "dtpack/type.hpp"
#include "mpi/datatype/datatype_cache.hpp"

namespace dtpack::pmpi {

/// Whether this MPI could fail to deliver the type's data to a peer, if it got it as plain bytes.
[[nodiscard]] bool needs_signature(const Type& type);

/// It has the type's size, and its signature if that is needed.
[[nodiscard]] mpi::DatatypeCache::Value stand_in_for(const Type& type);

}  // namespace dtpack::pmpi
