// What a step can do. Every rank plays the same scenario, and leaves nothing in flight.
#pragma once

#include "round.hpp"

namespace dtpack::differential {

/// Several messages at once, each with its own ways to send and to receive.
void play_messages(Round& round);
void play_sendrecv(Round& round);
void play_cancelled_receive(Round& round);
/// A receive whose request is freed, and whose arrival the rank learns of through another call.
void play_freed_receive(Round& round);
void play_freed_send(Round& round);
void play_packing(Round& round);
/// Up to three collectives at once.
void play_collectives(Round& round);

// The erroneous ones.

void play_bad_message_argument(Round& round);
/// A message that is too long for its receive, or ends inside an element.
void play_misfit_message(Round& round);
void play_bad_packing(Round& round);
void play_bad_collective_argument(Round& round);
/// A collective in which one rank sends more or less than the other names.
void play_misfit_collective(Round& round);

}  // namespace dtpack::differential
