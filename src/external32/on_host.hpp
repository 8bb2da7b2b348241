#pragma once

#include <cstddef>
#include <string_view>

#include "dtpack/view.hpp"
#include "external32/outline.hpp"
#include "host/threads.hpp"
#include "plan/transfer.hpp"

namespace dtpack::external32 {

/// A pack or unpack of the elements from `begin` to `end`, of which there is at least one.
struct Job {
  std::string_view call;
  detail::Direction direction;
  const View& view;
  std::byte* packed;  ///< Where the element at `begin` lies.
  Position begin;
  Position end;
};

/// If a value does not fit, it throws before it writes anything.
void run_on_host(const Job& job, const host::Threads& threads);

}  // namespace dtpack::external32
