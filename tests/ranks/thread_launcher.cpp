#include "thread_launcher.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <barrier>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "comm/comm_state.hpp"
#include "comm/links/backend.hpp"

namespace dtpack::test {

struct Job {
  explicit Job(int threads, bool shares = false)
      : ranks(threads), shares_memory(shares), barrier(threads), offered(threads) {}

  int ranks;
  bool shares_memory;
  std::barrier<> barrier;
  std::vector<std::span<const std::byte>> offered;
  std::mutex mutex;
  std::vector<std::shared_ptr<Mailboxes>> communicators;  ///< The world's comes first.
  ThreadTransport::Network network;
};

namespace {

/// Twice the most that send directly, and one more.
constexpr int most_ranks = 17;

std::shared_ptr<Launcher> being_prepared;

}  // namespace

ThreadLauncher::ThreadLauncher(std::shared_ptr<Job> job, int rank)
    : job_(std::move(job)),
      rank_(rank),
      transport_(job_->network, rank),
      world_(detail::CommAccess::make(new_backend())) {}

ThreadLauncher::~ThreadLauncher() {
  if (links_) links_->close();
}

void ThreadLauncher::link() {
  links_ = std::make_shared<detail::TransportLinks>(&transport_, rank_);
  world_ = new_comm({});
}

int ThreadLauncher::size() const { return job_->ranks; }

void ThreadLauncher::all_gather(std::span<const std::byte> own, std::span<std::byte> all) {
  job_->offered[rank_] = own;
  job_->barrier.arrive_and_wait();
  auto next = all.begin();
  for (const auto& bytes : job_->offered) next = std::ranges::copy(bytes, next).out;
  job_->barrier.arrive_and_wait();
}

Comm ThreadLauncher::new_comm(CommOptions options) {
  if (!links_) return detail::CommAccess::make(new_backend(), options);
  options.shared_memory = false;
  const detail::LinkOptions links{
      .call = "link", .transport = links_, .shared_memory = false, .has_channels = true};
  return detail::CommAccess::make(detail::make_link_backend(*this, links), options);
}

std::shared_ptr<detail::Backend> ThreadLauncher::new_backend() {
  const std::scoped_lock lock(job_->mutex);
  if (communicators_ == job_->communicators.size()) {
    job_->communicators.push_back(make_mailboxes(job_->ranks));
  }
  return thread_backend(job_->communicators[communicators_++], rank_, sent, job_->shares_memory);
}

std::vector<Setting> host_settings() {
  std::vector<Setting> settings;
  for (int ranks = 1; ranks <= most_ranks; ++ranks) {
    settings.push_back({"on_" + std::to_string(ranks), Memory::host, Memory::host,
                        Setting::Carrier::threads, ranks, Setting::Sharing::none});
  }
  for (const int ranks : {2, 3, 9}) {
    settings.push_back({"sharing_on_" + std::to_string(ranks), Memory::host, Memory::host,
                        Setting::Carrier::threads, ranks});
  }
  for (const int ranks : {2, 3, 9}) {
    settings.push_back({"linked_" + std::to_string(ranks), Memory::host, Memory::host,
                        Setting::Carrier::links, ranks, Setting::Sharing::none});
  }
  return settings;
}

std::vector<Setting> gpu_settings_over_mpi() { return {}; }
std::vector<Setting> nccl_settings() { return {}; }

std::shared_ptr<Launcher> own_launcher(const Setting& /*setting*/) {
  // GoogleTest's own fixture only starts the ranks, and is alone in its job.
  if (!being_prepared) return std::make_shared<ThreadLauncher>(std::make_shared<Job>(1), 0);
  return std::exchange(being_prepared, nullptr);
}

void run_ranks(const Setting& setting, const std::function<std::function<void()>()>& prepare) {
  const auto job = std::make_shared<Job>(setting.threads, setting.sharing == Setting::Sharing::all);
  std::vector<std::function<void()>> bodies;
  std::vector<std::shared_ptr<ThreadLauncher>> launchers;
  std::vector<std::jthread> threads;
  for (int rank = 0; rank < job->ranks; ++rank) {
    const auto launcher = launchers.emplace_back(std::make_shared<ThreadLauncher>(job, rank));
    if (setting.carrier == Setting::Carrier::links)
      threads.emplace_back([launcher] { launcher->link(); });
  }
  threads.clear();
  for (auto& launcher : launchers) {
    being_prepared = std::move(launcher);
    bodies.push_back(prepare());
  }
  threads.reserve(bodies.size());
  for (int rank = 0; rank < job->ranks; ++rank) {
    threads.emplace_back([&, rank] {
      SCOPED_TRACE("rank " + std::to_string(rank));
      try {
        bodies[rank]();
      } catch (const std::exception& error) {
        ADD_FAILURE() << error.what();
        // The other ranks would wait for this one for ever.
        std::_Exit(EXIT_FAILURE);
      }
    });
  }
  threads.clear();
  EXPECT_EQ(unreceived(*job->communicators.front()), 0);
}

}  // namespace dtpack::test
