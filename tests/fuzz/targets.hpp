// What the fuzzers run on each input. Both report through GoogleTest's assertions.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "dtpack/memory.hpp"
#include "model/random_types.hpp"

namespace dtpack::test {

/// Text is refused with a position, or gives a type that survives printing and whose plan, typemap,
/// signature and slices agree.
void check_text(std::string_view text);

/// Builds a type of at most `max_elements`, then packs, unpacks or accumulates it in each kind of
/// memory, against the model.
void check_moves(const Choose& choose, std::int64_t max_elements, std::span<const Memory> memories);

}  // namespace dtpack::test
