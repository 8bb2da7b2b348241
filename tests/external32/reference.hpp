// external32 as the MPI standard defines it, byte by byte. It shares no logic with the library.
#pragma once

#include <cstdint>

#include "model/model.hpp"

namespace dtpack::test {

[[nodiscard]] std::int64_t reference_external_size(Basic basic);

/// Turns random native packed bytes into values that external32 holds exactly.
void make_representable(const Model& model, Bytes& native);

/// The external32 form of the native packed bytes of `model`.
[[nodiscard]] Bytes reference_external32(const Model& model, const Bytes& native);

}  // namespace dtpack::test
