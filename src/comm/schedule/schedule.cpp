#include "comm/schedule/schedule.hpp"

#include <thread>

#include "base/fail.hpp"
#include "base/quietly.hpp"
#include "comm/tuning.hpp"
#include "device/streams.hpp"

namespace dtpack::detail {

void require_size(std::string_view call, const Chunk& expected, std::int64_t bytes) {
  if (bytes == expected.bytes) return;
  fail(ErrorCode::mismatch, call, ": rank ", expected.peer, " sent ", bytes, " bytes where ",
       expected.bytes, " were expected");
}

// NOLINTNEXTLINE(*-member-init): the arena's bytes are written before they are read
Schedule::Schedule(CommState& comm, std::string_view call, int tag)
    : Operation(comm, call, Kind::schedule), tag_(tag) {}

Schedule::~Schedule() {
  while (newest_ != nullptr) std::exchange(newest_, newest_->older)->~OwnedBase();
}

void Schedule::place(const Placement& placement) {
  if (placement.gpu != placement_.gpu) {
    chunks_.reset();
    chunk_bytes_ = 0;
  }
  placement_ = placement;
  set_on_gpu(placement.gpu.has_value());
}

void Schedule::route_through(NodePeers* peers) {
  peers_ = peers;
  shares_data_ = peers != nullptr && !peers->may_have_gpus();
}

std::optional<Stream> Schedule::releasing_stream() const {
  return comm().stream_library() != nullptr ? placement_.kernels() : std::nullopt;
}

std::byte* Schedule::scratch(std::int64_t bytes, Memory memory) {
  const device::DeviceGuard guard = placement_.enter();
  auto& block = make<std::optional<device::QueuedScratch>>();
  scratch_.push_back(&block);
  return block.emplace(bytes, memory, releasing_stream()).data();
}

void Schedule::add(Step& step) {
  step.next_ = std::exchange(*end_, &step);
  end_ = &step.next_;
}

void Schedule::drop_later_steps() { *end_ = nullptr; }

void Schedule::reserve_chunks(std::int64_t bytes, Memory memory) {
  if (bytes == 0 || (bytes <= chunk_bytes_ && memory == chunk_kind_)) return;
  chunks_.reset();
  chunk_bytes_ = 0;
  // Over a stream, each run borrows its own, which then lasts as long as the run's work.
  if (comm().stream_library() == nullptr) {
    const device::DeviceGuard guard = placement_.enter();
    chunks_.emplace(bytes, memory, std::nullopt);
  }
  chunk_bytes_ = bytes;
  chunk_kind_ = memory;
}

void Schedule::clear_steps() {
  first_ = nullptr;
  current_ = end_ = &first_;
}

void Schedule::rewind(Stream stream) {
  restart();
  placement_.stream = stream;
  current_ = &first_;
  has_begun_ = false;
  idle_polls_ = 0;
  is_ending_in_step_ = false;
}

void Schedule::take_tag(Tags& tags) {
  tag_ = tags.next_for_collective(call());
  tags_ = &tags;
}

Channel& Schedule::channel(Contents contents) {
  StreamLibrary* const library = comm().stream_library();
  if (contents != Contents::records || library == nullptr) {
    if (!channel_) channel_ = comm().backend().open_channel(call(), tag_);
    return *channel_;
  }
  if (!host_channel_) host_channel_ = library->open_host_channel(call());
  return *host_channel_;
}

void Schedule::end_in_step(const std::exception_ptr& error) {
  is_ending_in_step_ = true;
  std::rethrow_exception(error);
}

std::optional<Status> Schedule::poll() {
  if (peers_ != nullptr) peers_->require_same_process(call());
  has_begun_ = true;
  // Ranks that share memory have talked over a channel before.
  is_open_ = is_open_ || (peers_ != nullptr && peers_->are_all_ranks()) || channel().is_open();
  if (!is_open_) return std::nullopt;
  const device::DeviceGuard guard = placement_.enter();
  if (chunk_bytes_ > 0 && !chunks_) chunks_.emplace(chunk_bytes_, chunk_kind_, releasing_stream());
  for (; *current_ != nullptr; current_ = &(*current_)->next_) {
    end_ = &(*current_)->next_;
    if ((*current_)->advance(*this)) continue;
    if (peers_ != nullptr) while_waiting_for_links();
    return std::nullopt;
  }
  if (comm().stream_library() != nullptr) {
    chunks_.reset();
  } else if (placement_.gpu && !device::is_idle(placement_.stream)) {
    return std::nullopt;
  } else if (tags_ != nullptr) {
    // A collective runs once, and its owner may not come to wait for it for a long time.
    chunks_.reset();
    for (std::optional<device::QueuedScratch>* block : scratch_) block->reset();
  }
  return Status();
}

void Schedule::while_waiting_for_links() {
  // The first poll is that of the call's start, which is to return at once.
  if (idle_polls_++ == 0) return;
  if (peers_->lack_cores()) std::this_thread::yield();
  if (idle_polls_ % tuning::polls_for_each_library_call != 0) return;
  comm().backend().make_progress(call());
  peers_->watch(call());
}

void Schedule::require_pollable() const {
  if (!has_begun_ || !placement_.gpu || comm().stream_library() != nullptr) return;
  placement_.require_no_capture(call(), "a graph cannot call MPI");
}

void Schedule::abandon() noexcept {
  const device::DeviceGuard guard(placement_.gpu.value_or(-1), std::nothrow);
  const bool is_queued = comm().stream_library() != nullptr;
  // The caller may free its views as soon as it has the error.
  if (placement_.gpu && !is_queued) quietly([&] { device::wait_for(placement_.stream); });
  if (has_begun_ && !is_ending_in_step_) {
    is_out_of_step_ = true;
    if (channel_) channel_->abandon();
    if (host_channel_) host_channel_->abandon();
    if (tags_ != nullptr && ranks() > 1) tags_->note_abandoned();
  }
  if (is_queued) chunks_.reset();
  after_failure();
}

bool Schedule::is_sending() noexcept {
  return is_out_of_step_ && channel_ && channel_->is_sending();
}

Traffic Schedule::traffic() const {
  Traffic traffic;
  for (const Step* step = first_; step != nullptr; step = step->next_) step->count(traffic);
  return traffic;
}

Traffic traffic_of(const Request& request) {
  const auto* const schedule = dynamic_cast<const Schedule*>(CommAccess::operation(request));
  return schedule != nullptr ? schedule->traffic() : Traffic();
}

}  // namespace dtpack::detail
