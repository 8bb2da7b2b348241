#include "sweep.hpp"

#include <gtest/gtest.h>

#include <cstring>
#include <map>
#include <new>

#include "comm/comm_state.hpp"
#include "device/runtime.hpp"
#include "emulator/control.hpp"
#include "emulator/faults.hpp"
#include "injector.hpp"
#include "mpi/backend/private_communicator.hpp"
#include "mpi/datatype/buffer.hpp"
#include "mpi_calls.hpp"
#include "ranks/nccl_double.hpp"

namespace dtpack::test {
namespace {

using Census = std::map<std::string_view, std::int64_t>;

const Bytes& original_data() {
  static const Bytes data = [] {
    std::vector<int> values{3, 0, 2, 1};
    while (values.size() < 2 * Stage::half_ints) values.push_back(static_cast<int>(values.size()));
    const auto bytes = std::as_bytes(std::span(values));
    return Bytes(bytes.begin(), bytes.end());
  }();
  return data;
}

void wait_for_gpus() {
  for (const int gpu : {0, 1}) {
    const device::DeviceGuard guard(gpu);
    cudaDeviceSynchronize();
  }
}

/// The code and message of the exception in flight; a std::bad_alloc has no code.
std::pair<std::optional<ErrorCode>, std::string> current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return {error.code(), error.what()};
  } catch (const std::bad_alloc& error) {
    return {std::nullopt, error.what()};
  }
}

bool is_code_for(Fault fault, std::optional<ErrorCode> code) {
  if (fault == Fault::heap) return !code;
  if (fault == Fault::mpi) return code == ErrorCode::mpi || code == ErrorCode::io;
  if (fault == Fault::allocator) return code == ErrorCode::out_of_memory;
  return code == (fault == Fault::cuda ? ErrorCode::cuda : ErrorCode::nccl);
}

/// So that the next trial starts cold, and makes the same calls.
void release_caches() {
  discard_messages();
  static const Comm of_mpi(MPI_COMM_SELF);
  detail::free_abandoned(detail::CommAccess::state(of_mpi));
  mpi::PrivateCommunicator::free_kept();
  release_cached_memory();
}

/// What is left once dtpack has given up all that it keeps for reuse.
Census take_census() {
  release_caches();
  // The datatypes that belong to no Type leave their cache only when others push them out, and are
  // freed when the next is made.
  static std::int64_t unused_offset = 2;
  for (int i = 0; i <= 64; ++i) static_cast<void>(mpi::guarded_buffer(nullptr, 1, ++unused_offset));
  Census census = live_mpi_handles();
  census.insert({{"heap blocks", live_heap_blocks()},
                 {"blocks of the Allocator", live_allocator_blocks()},
                 {"CUDA allocations", emulator::live_allocations()},
                 {"CUDA events, streams and graphs", emulator::live_handles()},
                 {"NCCL communicators", nccl_double::live_communicators.load()},
                 {"open NCCL groups", nccl_double::open_groups}});
  std::erase_if(census, [](const auto& entry) { return entry.second == 0; });
  return census;
}

bool is_out_of_step(std::string_view message) {
  return message.find("an earlier collective") != std::string_view::npos;
}

void expect_thread_as_it_was() {
  // Nothing can be done if the call that puts a setting back is the one that fails.
  EXPECT_TRUE(device::current_device() == 0 || is_to_blame("cudaSetDevice"));
  cudaSetDevice(0);
  cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  cudaThreadExchangeStreamCaptureMode(&mode);
  EXPECT_TRUE(mode == cudaStreamCaptureModeGlobal || is_to_blame("CaptureMode"));
  // Freeing a window is collective, which ranks cannot be once a collective call has failed.
  EXPECT_TRUE(!free_abandoned_window() || is_to_blame("MPI_Win_") || is_to_blame("MPI_Allreduce"));
}

Trial run_trial(Stage& stage, const std::function<void(Trial&)>& scenario, const Injector& plan) {
  MPI_Comm_dup(MPI_COMM_WORLD, &stage.raw);
  stage.reset();
  Trial trial(stage);
  injector = plan;
  counts_heap_blocks = true;
  scenario(trial);
  counts_heap_blocks = false;
  // Only destructors run outside the steps.
  trial.may_lose_error |= !trial.has_failed_in_step;
  trial.may_lose_error |= trial.has_several_requests && is_to_blame("GetCaptureInfo");
  injector.disarm();
  wait_for_gpus();
  expect_thread_as_it_was();
  MPI_Comm_free(&stage.raw);
  release_caches();
  return trial;
}

/// With `finds_leaks`, it takes a census after each fault. @returns the number of faults.
std::int64_t fail_each_call(Stage& stage, const std::function<void(Trial&)>& scenario,
                            const Trial& faultless, Injector plan, bool finds_leaks) {
  for (plan.countdown = 1; !testing::Test::HasFailure(); ++plan.countdown) {
    SCOPED_TRACE(testing::Message() << "fault " << static_cast<int>(plan.fault) << " at call "
                                    << plan.countdown << (plan.persists ? " and after" : ""));
    const Census before = finds_leaks ? take_census() : Census();
    const Trial trial = run_trial(stage, scenario, plan);
    if (injector.failed_call.empty()) break;
    SCOPED_TRACE(injector.failed_call);
    EXPECT_TRUE(trial.has_thrown || trial.may_lose_error || injector.duty == Duty::may_ignore);
    EXPECT_TRUE(trial.is_spoilt || trial.results == faultless.results);
    EXPECT_EQ(finds_leaks ? take_census() : Census(), before);
  }
  return plan.countdown - 1;
}

}  // namespace

Stage::Stage(Place its_place) : place(its_place) {
  const device::DeviceGuard guard(1);
  if (place != Place::host) stream = stream_owner_.emplace().get();
  data_.emplace(original_data(), place == Place::host ? Memory::host : Memory::device);
}

Stage::~Stage() { wait_for_gpus(); }

void Stage::reset() const {
  const emulator::Backstage backstage;
  wait_for_gpus();
  const emulator::ExposeDeviceMemory exposed;
  std::memcpy(data_->data(), original_data().data(), original_data().size());
}

std::size_t Stage::digest() const {
  const emulator::Backstage backstage;
  wait_for_gpus();
  const emulator::ExposeDeviceMemory exposed;
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(data_->data()), original_data().size()});
}

void Trial::connect(std::optional<Comm>& comm) {
  step([&] {
    const device::DeviceGuard guard(stage.place == Place::nccl ? 1 : -1);
    comm = stage.place == Place::nccl
               ? nccl_with_mirror()
               : Comm(stage.raw,
                      {.cuda_aware = stage.place == Place::cuda_aware, .shared_memory = false});
  });
}

void Trial::note(std::string_view text) {
  const emulator::Backstage backstage;
  results.push_back(std::hash<std::string_view>()(text));
}

void Trial::note_data() {
  const emulator::Backstage backstage;
  results.push_back(stage.digest());
}

void Trial::attempt(const std::function<void()>& work, Aftermath aftermath) {
  if (is_spoilt) return;
  const bool had_failed = !injector.failed_call.empty();
  const std::size_t earlier_results = results.size();
  try {
    work();
    const bool has_failed_here = !had_failed && !injector.failed_call.empty();
    has_failed_in_step |= has_failed_here;
    may_lose_error |= has_failed_here && aftermath == Aftermath::lost;
    return;
  } catch (...) {
    injector.disarm();
    const emulator::Backstage backstage;
    const auto [code, message] = current_error();
    const bool is_expected =
        is_code_for(injector.fault, code) || (has_several_requests && is_out_of_step(message));
    EXPECT_TRUE(!has_thrown && !injector.failed_call.empty() && is_expected)
        << message << ", after " << injector.failed_call;
    has_thrown = true;
    results.resize(earlier_results);
    discard_messages();
  }
  try {
    work();
  } catch (...) {
    const emulator::Backstage backstage;
    const auto [code, message] = current_error();
    const bool repeats = (aftermath == Aftermath::spoilt || injector.fault == Fault::nccl) &&
                         is_code_for(injector.fault, code);
    EXPECT_TRUE(repeats || is_out_of_step(message)) << "the second try failed: " << message;
    is_spoilt = true;
  }
}

void sweep(std::initializer_list<Place> places, const std::function<void(Trial&)>& scenario) {
  // The other tests find host code that touches device memory, and the protection is slow.
  const emulator::ExposeDeviceMemory exposed;
  std::int64_t faults = 0;
  for (const Place place : places) {
    SCOPED_TRACE(testing::Message() << "place " << static_cast<int>(place));
    Stage stage(place);
    const std::size_t untouched = stage.digest();
    const Trial faultless = run_trial(stage, scenario, {});
    ASSERT_LT(std::ranges::count(faultless.results, untouched), std::ssize(faultless.results));
    for (const Injector& plan : {Injector{.fault = Fault::heap},
                                 {.fault = Fault::heap, .persists = true},
                                 {.fault = Fault::allocator},
                                 {.fault = Fault::allocator, .persists = true},
                                 {.fault = Fault::cuda},
                                 {.fault = Fault::mpi},
                                 {.fault = Fault::nccl}}) {
      // These are the most numerous, and on a GPU they find little that the persistent ones miss.
      if (plan.fault == Fault::heap && !plan.persists && place != Place::host) continue;
      const Census before = take_census();
      faults += fail_each_call(stage, scenario, faultless, plan, false);
      // What is made once for the process does not grow again. A leak does.
      if (take_census() != before) fail_each_call(stage, scenario, faultless, plan, true);
    }
  }
  EXPECT_GT(faults, 0);
  testing::Test::RecordProperty("faults", static_cast<int>(faults));
}

Comm nccl_with_mirror() {
  struct WithMirror final : Bootstrap {
    [[nodiscard]] int rank() const override { return 0; }
    [[nodiscard]] int size() const override { return 2; }
    void all_gather(std::span<const std::byte> own, std::span<std::byte> all) override {
      std::ranges::copy(own, std::ranges::copy(own, all.begin()).out);
      // The one record of three ints begins with its rank.
      if (own.size() == 3 * sizeof(int)) all[own.size()] = std::byte{1};
    }
  } bootstrap;
  return Comm::nccl(bootstrap);
}

Type ragged() { return indexed({3, 1, 4}, {0, 5, 10}, int32); }

}  // namespace dtpack::test
