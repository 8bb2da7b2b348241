#include "round.hpp"

namespace dtpack::differential {
namespace {

int ask_world(int (*question)(MPI_Comm, int*)) {
  int answer = 0;
  question(MPI_COMM_WORLD, &answer);
  return answer;
}

}  // namespace

Round::Round(std::uint64_t step_seed, int number, Reuse reuse, KeptTypes& kept)
    : rank(ask_world(MPI_Comm_rank)),
      ranks(ask_world(MPI_Comm_size)),
      shared(mix(step_seed, 0)),
      own(mix(mix(step_seed, 1), rank)),
      data(mix(mix(mix(step_seed, 2), rank), number)),
      number_(number),
      reuse_(reuse),
      kept_(kept) {}

Type Round::type(const Record& record, const Need& need) {
  const std::uint64_t seed = mix(own.bits(), reuse_ == Reuse::fresh ? number_ : 0);
  if (const auto found = kept_.find(seed); found != kept_.end()) return found->second;
  const bool altered = reuse_ == Reuse::altered && data.one_in(2);
  Random layout(seed, altered ? data.between(1, 32) : 0);
  Type built = random_type(layout, record, need);
  if (reuse_ == Reuse::kept) kept_[seed] = built;
  return built;
}

}  // namespace dtpack::differential
