#include "comm/tags.hpp"

#include "base/fail.hpp"

namespace dtpack::detail {

void Tags::require_in_step(std::string_view call) const {
  if (is_out_of_step_.load(std::memory_order_relaxed)) {
    fail(ErrorCode::aborted, call,
         ": this rank has left an earlier collective halfway, and its messages may still arrive, "
         "or the ranks have not dropped a Window together; "
         "all ranks must go on with another communicator, such as a new duplicate of this one, or "
         "in PyTorch a new group");
  }
}

int Tags::next_for_collective(std::string_view call) {
  require_in_step(call);
  latest_ = latest_ + 1 < pairs_ ? latest_ + 1 : 0;
  return 2 * latest_;
}

Tags::Lease Tags::try_lease(std::string_view call) {
  struct Holder {
    explicit Holder(std::shared_ptr<InUse> its_set) : in_use(std::move(its_set)) {}
    Holder(const Holder&) = delete;
    Holder& operator=(const Holder&) = delete;
    ~Holder() {
      const std::lock_guard lock(in_use->mutex);
      in_use->tags.erase(tag);
    }

    std::shared_ptr<InUse> in_use;
    int tag = -1;
  };
  if (!in_use_) in_use_ = std::make_shared<InUse>();
  const auto holder = std::make_shared<Holder>(in_use_);
  const std::lock_guard lock(in_use_->mutex);
  // Beyond half of them, finding one that is free on all ranks could take very long.
  if (std::ssize(in_use_->tags) >= pairs_ / 2) {
    fail(ErrorCode::limit, call, ": ", in_use_->tags.size(),
         " are alive, and the communicator has tags for no more");
  }
  if (!in_use_->tags.insert(2 * latest_ + 1).second) return nullptr;
  holder->tag = 2 * latest_ + 1;
  return {holder, &holder->tag};
}

}  // namespace dtpack::detail
