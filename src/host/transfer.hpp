#pragma once

#include "host/tuning.hpp"
#include "plan/pieces.hpp"
#include "plan/transfer.hpp"

namespace dtpack::host {

struct Combiner;

/// Packs or unpacks on the calling thread.
void run(const detail::Transfer& transfer, const Tuning& tuning = default_tuning);

/// Unpacks with an op. The window holds whole elements.
void combine(const detail::Transfer& transfer, const Combiner& combiner);

/// Any other move. Its run-time indices have been checked.
void run(const detail::PiecesMove& move);

}  // namespace dtpack::host
