#pragma once

#include "host/tuning.hpp"
#include "plan/transfer.hpp"

namespace dtpack::host {

/// Packs or unpacks on the calling thread.
void run(const detail::Transfer& transfer, const Tuning& tuning = default_tuning);

}  // namespace dtpack::host
