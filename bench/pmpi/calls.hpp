// The calls that the sweep times, each as a job that two ranks repeat.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "bench/pmpi/operand.hpp"

namespace dtpack::bench {

using Job = std::function<void()>;

enum class Form { blocking, nonblocking, persistent };

/// Which of a call's two buffers have the derived type.
enum class Sides { both, send, recv };

/// What a job works with. It must outlive the job.
struct Arguments {
  const MpiCalls& mpi;
  Form form;
  Operand send;
  Operand receive;
};

struct Call {
  std::string name;
  Job (*prepare)(const Arguments&);
  Form form = Form::blocking;
  int send_blocks = 1;
  int receive_blocks = 1;
  std::vector<Sides> sides{Sides::both, Sides::send, Sides::recv};
};

std::vector<Call> calls();

}  // namespace dtpack::bench
