// A program of the first release. It is never edited to follow a change: if it fails to compile or
// to pass, that change breaks users' programs too.
#include <dtpack/config.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <dtpack/comm.hpp>
#include <dtpack/dlpack.hpp>
#include <dtpack/dtpack.hpp>
#include <numeric>
#include <vector>

#if DTPACK_WITH_MPI
#include <dtpack/exchange.hpp>
#include <dtpack/file.hpp>
#include <dtpack/mpi.hpp>
#include <dtpack/window.hpp>
#endif

namespace dt = dtpack;

namespace {

using Ints = std::vector<std::int32_t>;

void check(bool holds, int line = __builtin_LINE()) {
  if (holds) return;
  std::fprintf(stderr, "%s:%d: the check failed\n", __FILE__, line);
  std::abort();
}

Ints counting(int size, int first = 0) {
  Ints numbers(size);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

Ints packed(const dt::View& view) {
  Ints result(view.size() / 4);
  check(dt::pack(view, result) == view.size());
  return result;
}

const dt::Type column = dt::vector(3, 1, 2, dt::int32);

void types() {
  const Ints data = counting(12);
  const auto picks = [&](const dt::Type& type) { return packed(dt::View(data.data(), type)); };
  check(picks(dt::contiguous(2, dt::resized(dt::dup(column), 0, 4))) == Ints{0, 2, 4, 1, 3, 5});
  check(picks(dt::hvector(2, 1, 12, dt::int32)) == Ints{0, 3});
  check(picks(dt::indexed({1, 2}, {5, 0}, dt::int32)) == Ints{5, 0, 1});
  check(picks(dt::hindexed({1}, {8}, dt::int32)) == Ints{2});
  check(picks(dt::indexed_block(1, Ints{3, 1}, dt::int32)) == Ints{3, 1});
  check(picks(dt::hindexed_block(2, {4}, dt::int32)) == Ints{1, 2});
  check(picks(dt::structure({1, 1}, {28, 0}, {dt::int32, column})) == Ints{7, 0, 2, 4});
  check(picks(dt::subarray({3, 4}, {2, 1}, {1, 2}, dt::int32)) == Ints{6, 10});
  check(picks(dt::subarray({3, 4}, {2, 1}, {1, 2}, dt::Order::fortran, dt::int32)) == Ints{7, 8});
  check(picks(dt::darray(2, 1, {6}, {dt::Distribution::cyclic}, {dt::default_block}, {2},
                         dt::Order::c, dt::int32)) == Ints{1, 3, 5});

  const dt::Type type = dt::Type::parse("resized(vector(3,2,-4,int32), lb=-8, extent=16)");
  check(type.size() == 24 && type.lb() == -8 && type.extent() == 16 && type.elements() == 6);
  check(type.true_lb() == -32 && type.true_extent() == 40 && type.basic() == dt::Basic::int32);
  check(column.to_string() == "vector(3,1,2,int32)" && dt::name(dt::Basic::int8) == "int8");
}

void inspection() {
  const dt::Type record = dt::structure({1, 2}, {0, 8}, {dt::int32, dt::float64});
  const dt::Typemap typemap(record, 2);
  check(typemap.size() == 6 &&
        typemap[4] == dt::Typemap::Entry{.basic = dt::Basic::float64, .displacement = 32});
  const dt::Signature signature(record);
  check(*signature.begin() == dt::Signature::Run{.basic = dt::Basic::int32, .count = 1});
  check(signature.elements() == 3 && signature.hash() != dt::Signature(column).hash());
  check(dt::elements_in(record, 32) == 5 && dt::match(column, 1, dt::int32, 3).equal());
  const dt::Match match = dt::match(record, column);
  check(!match.fits() && match.common_elements == 1 && match.sent == dt::Basic::float64 &&
        match.received == dt::Basic::int32);

  const dt::Iov iov(record, 2);
  check(iov.size() == 3 &&
        iov.entries(1, 1) == std::vector{dt::Iov::Entry{.offset = 8, .length = 20}});
  std::array<dt::Iov::Entry, 4> entries{};
  std::int64_t position = iov.position_of(2);
  check(iov.read(position, entries).size() == 1 && position == 40);
  check(dt::from_iov(iov.entries(), dt::Basic::int32).elements() == 10);
  check(dt::slice(record, 4, 8).true_lb() == 8);

  const dt::Explanation explanation = dt::explain(column, 1);
  check(!explanation.plan.empty() && !explanation.host_strategy.empty() &&
        !explanation.device_strategy.empty() && explanation.table_bytes == 0);
}

void views() {
  Ints data = counting(6);
  const dt::View matrix = dt::tensor(
      data.data(), dt::int32, {2, 3}, {1, 2},
      {.memory = dt::Memory::host, .device = -1, .within = std::as_bytes(std::span(data))});
  check(packed(matrix) == Ints{0, 2, 4, 1, 3, 5} && matrix.type().size() == 24);
  check(matrix.data() == data.data() && matrix.writable() && matrix.memory() == dt::Memory::host);

  const Ints indices{2, 0};
  const std::int32_t in_use = 2;
  std::int32_t status = 0;
  check(packed(dt::indexed(matrix, indices, 1, {.count = &in_use, .status = &status})) ==
        Ints{4, 0, 5, 1});

  std::int64_t length = 3;
  std::int64_t stride = 2;
  const DLTensor shared{data.data(), {kDLCPU, 0}, 1, {kDLInt, 32, 1}, &length, &stride, 4};
  check(packed(dt::tensor(shared)) == Ints{1, 3, 5});
}

struct InTurn : dt::Executor {
  void run(int parts, const std::function<void(int)>& part) override {
    for (int index = 0; index < parts; ++index) part(index);
  }
};

struct FromMalloc : dt::Allocator {
  void* allocate(std::size_t bytes, dt::Memory memory) override {
    return memory == dt::Memory::host ? std::malloc(bytes) : nullptr;
  }
  void deallocate(void* block, std::size_t, dt::Memory) noexcept override { std::free(block); }
};

void moves() {
  Ints data = counting(6);
  const dt::View even(data.data(), column);
  const dt::View odd(data.data() + 1, column, 1);
  InTurn executor;
  dt::prepare(even);
  dt::copy(even, odd,
           {.stream = dt::Stream(), .checked = true, .threads = 2, .executor = &executor});
  dt::accumulate(even, odd, dt::Op::prod, {.atomic = true});
  const Ints ten{10};
  dt::unpack(ten, even, {.window = {.offset = 4, .length = 4}, .op = dt::Op::sum});
  check(data == Ints{0, 0, 12, 4, 4, 16} && dt::name(dt::Op::sum) == "sum");

  Ints buffer(6);
  dt::pack({odd, even}, dt::bytes(buffer.data(), 24));
  check(buffer == Ints{0, 4, 16, 0, 12, 4});
  const dt::Batch batch({even, odd});
  check(dt::unpack(buffer, batch) == batch.size() && data == Ints{0, 0, 4, 12, 16, 4});
  const std::array<const void*, 2> swapped{data.data() + 1, data.data()};
  dt::pack(batch, swapped, buffer, {.window = {.offset = 0, .length = dt::ByteRange::to_end}});
  check(buffer == Ints{0, 12, 4, 0, 4, 16});

  const std::array<float, 1> single{1.5F};
  std::array<double, 1> twice{};
  std::uint16_t wire = 0;
  dt::copy(single, twice, {.convert = true});
  dt::pack(twice, dt::bytes(&wire, 2), {.wire_type = dt::bfloat16});
  check(wire == 0x3fc0);

  check(dt::pack_external32(odd, buffer) == dt::external32_size(column, 1));
  check(dt::unpack_external32(buffer, even) == 12 && data == Ints{0, 0, 12, 12, 4, 4});

  try {
    dt::pack(data, dt::bytes(buffer.data(), 4));
    check(false);
  } catch (const dt::Error& error) {
    check(error.code() == dt::ErrorCode::out_of_range && *error.what() != '\0');
  }
}

#if DTPACK_WITH_NCCL
static_assert(requires(ncclComm* borrowed) { dt::Comm::nccl(dt::Comm(borrowed)); });
#endif

#if DTPACK_WITH_MPI
void messages(const dt::Comm& comm, int peer) {
  const Ints mine = counting(6, 10 * comm.rank());
  const dt::View source(mine.data(), column);
  const Ints theirs{10 * peer, 10 * peer + 2, 10 * peer + 4};
  std::array<Ints, 4> got{Ints(3), Ints(3), Ints(3), Ints(3)};

  dt::Request receive = comm.irecv(got[0], dt::any_source, {.tag = dt::any_tag});
  comm.send(source, peer, {.stream = {}, .tag = 7, .checked = true, .route = dt::Route::packed});
  check(receive.wait() == dt::Status{.peer = peer, .tag = 7, .bytes = 12} && receive.test());
  dt::Request send = comm.isend(source, peer, {.route = dt::Route::datatype});
  comm.recv(got[1], peer);
  send.wait();
  comm.sendrecv(source, peer, got[2], peer);
  check(comm.group({{.view = source, .peer = peer, .tag = 1}, {source, dt::no_peer}},
                   {{got[3], peer, 1}})[0]
            .tag == 1);
  for (const Ints& received : got) check(received == theirs);

  const dt::Explanation explanation = comm.explain(source, {.route = dt::Route::packed});
  check(!explanation.route.empty() && explanation.staging_bytes == 12 &&
        explanation.staging_memory == dt::Memory::host);

  MPI_Datatype datatype = dt::to_mpi(column);
  check(dt::Iov(dt::from_mpi(datatype)).entries() == dt::Iov(column).entries());
  MPI_Type_free(&datatype);
}

void collectives(const dt::Comm& comm) {
  const int rank = comm.rank();
  Ints data = counting(2, 10 * rank);
  Ints result(2);
  comm.all_to_all(data, result, {.dimension = 0}, {.dimension = 0, .sizes = {1, 1}});
  check(result == Ints{rank, 10 + rank});
  Ints part(1);
  comm.reduce_scatter(data, part, dt::Op::sum);
  comm.all_gather(part, result, {}, {.stream = {}, .checked = true});
  check(result == Ints{10, 12});
  comm.all_reduce(dt::View(part), dt::Op::max);
  comm.broadcast(data, 1);
  check(part == Ints{12} && data == Ints{10, 11});

  std::array<float, 1> a{static_cast<float>(rank)};
  std::array<double, 1> b{4.0 * rank};
  comm.all_reduce({a, b}, dt::Op::avg, {.stream = {}, .wire_type = dt::float16, .checked = true});
  check(a[0] == 0.5F && b[0] == 2.0);
}

void exchanges(const dt::Comm& comm, int peer) {
  Ints field = counting(6, 10 * comm.rank());
  dt::Exchange halo(comm, {{peer, column}}, {{.peer = peer, .layout = column, .offset_bytes = 4}},
                    {.fields = 1,
                     .op = dt::Op::replace,
                     .memory = dt::Memory::host,
                     .max_scratch_bytes = 1 << 20,
                     .route = dt::Route::automatic,
                     .checked = true});
  halo.start({field.data()}, {.stream = dt::Stream()});
  halo.wait();
  check(field[3] == 10 * peer + 2 && halo.test());
  Ints sums(6, 100);
  dt::Exchange fold = halo.reversed(dt::Op::sum);
  fold.start({field.data()}, {sums.data()});
  fold.wait();
  check(sums[2] == 100 + field[2] && sums[3] == 100);
}

void windows_and_files(const dt::Comm& comm, int peer) {
  Ints memory(8);
  const Ints values = counting(3, 10 * comm.rank());
  Ints fetched(3);
  dt::Window window(comm, memory, {.stream = {}, .checked = true});
  window.put(values, {peer, column});
  window.fence();
  window.accumulate(values, {.peer = peer, .layout = dt::int32, .count = 3, .offset_bytes = 16},
                    dt::Op::sum);
  window.fence();
  window.get({peer, column}, fetched);
  window.fence();
  check(fetched == Ints{values[0], values[1], values[0] + values[2]});

  const char* const path = "cpp_program.bin";
  dt::write_all(comm, values, path, column, {.offset_bytes = std::int64_t{4} * comm.rank()});
  dt::read_all(comm, path, column, fetched,
               {.stream = {},
                .offset_bytes = std::int64_t{4} * peer,
                .max_scratch_bytes = 1 << 20,
                .checked = true});
  check(fetched == counting(3, 10 * peer));
  if (comm.rank() == 0) std::remove(path);
}

void on_two_ranks() {
  MPI_Init(nullptr, nullptr);
  {
    const dt::Comm comm(MPI_COMM_WORLD, {.cuda_aware = dt::mpi_is_cuda_aware()});
    check(comm.size() == 2);
    const int peer = 1 - comm.rank();
    messages(comm, peer);
    collectives(comm);
    exchanges(comm, peer);
    windows_and_files(comm, peer);
    std::printf("rank %d of 2 passed\n", comm.rank());
  }
  MPI_Finalize();
}
#endif

}  // namespace

int main() try {
  check(dt::device_count() >= 0);
  dt::set_allocator(std::make_shared<FromMalloc>());
  types();
  inspection();
  views();
  moves();
  dt::set_allocator(nullptr);
  dt::release_cached_memory();
#if DTPACK_WITH_MPI
  on_two_ranks();
#endif
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
