#include "dtpack/file.hpp"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <random>

#include "dtpack/window.hpp"
#include "fixture.hpp"
#include "model/model.hpp"
#include "support/setting.hpp"

namespace dtpack::test {
namespace {

class Files : public OnRanks {
 public:
  Files() {
    int process = getpid();
    MPI_Bcast(&process, 1, MPI_INT, 0, MPI_COMM_WORLD);
    folder = std::filesystem::temp_directory_path() / ("dtpack-test-" + std::to_string(process));
    path = folder / "data.bin";
    on_first_rank([&] { std::filesystem::create_directory(folder); });
  }
  ~Files() override {
    on_first_rank([&] { std::filesystem::remove_all(folder); });
  }

 protected:
  template <class Work>
  void on_first_rank(const Work& work) const {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) work();
    MPI_Barrier(MPI_COMM_WORLD);
  }
  void save(const Bytes& contents) const {
    on_first_rank([&] {
      std::ofstream(path, std::ios::binary)
          .write(reinterpret_cast<const char*>(contents.data()), std::ssize(contents));
    });
  }
  [[nodiscard]] Bytes load() const {
    Bytes contents(std::filesystem::file_size(path));
    std::ifstream(path, std::ios::binary)
        .read(reinterpret_cast<char*>(contents.data()), std::ssize(contents));
    return contents;
  }
  [[nodiscard]] FileOptions options(std::int64_t offset = 0, std::int64_t cap = 1 << 20) const {
    return {.stream = stream, .offset_bytes = offset, .max_scratch_bytes = cap};
  }

  std::filesystem::path folder;
  std::filesystem::path path;
};

TEST_P(Files, ColumnsOfUnevenAndEmptyWidthsInUnequalNumbersOfChunks) {
  const Shape widths = uneven_sizes(5);
  const Shape whole{37, start_of(widths, ranks)};
  const Shape own{37, widths[rank]};
  const Type layout = subarray(whole, own, {0, start_of(widths, rank)}, int32);
  const Bytes header = random_bytes(13, 0);
  for (int variant = 0; variant < 4; ++variant) {
    const Bytes all = random_bytes(count_of(whole) * 4, variant);
    const Bytes values = part_of(all, whole, 1, start_of(widths, rank), widths[rank]);
    const FileOptions chunked = options(13, variant == 0 ? 1 << 20 : 1001 + 300 * rank);
    save(header);
    const Tensor source = make(Basic::int32, own, values, variant);
    write_all(comm, source.view(), path, layout, chunked);
    Bytes expected = header;
    expected.insert(expected.end(), all.begin(), all.end());
    EXPECT_TRUE(same_bytes(load(), expected));

    const Tensor destination = make(Basic::int32, own, {}, variant + 1);
    read_all(comm, path, layout, destination.view(), chunked);
    destination.expect_holds(values);
  }
}

TEST_P(Files, AWriteKeepsTheBytesBetweenItsBlocks) {
  const Sample layout = twin::indexed({2, 1, 4}, {1, 7, 20}, twin::basic(Basic::int16));
  Bytes expected = random_bytes(50 * ranks + 100, 1);
  save(expected);
  const Tensor source = make(Basic::int16, {7}, random_bytes(14, rank));
  write_all(comm, source.view(), path, layout.type, options(50 * rank));
  for (int writer = 0; writer < ranks; ++writer) {
    layout.model.unpack(random_bytes(14, writer), std::span(expected).subspan(50 * writer + 2), 1);
  }
  EXPECT_TRUE(same_bytes(load(), expected));
}

TEST_P(Files, AReadMayOverlapItselfAndTheOtherRanks) {
  const Bytes contents = random_bytes(4000, 1);
  save(contents);
  const Sample number = twin::basic(Basic::int16);
  for (const Sample& layout : {twin::vector(300, 2, 1, number), twin::vector(5, 1, 0, number),
                               twin::indexed({3, 2, 4}, {0, 2, 90}, number)}) {
    const Tensor destination = make(Basic::int16, {layout.model.elements()});
    read_all(comm, path, layout.type, destination.view(), options(2 * rank, 149 + rank));
    destination.expect_holds(layout.model.pack(std::span(contents).subspan(2 * rank), 1));
  }
}

TEST_P(Files, OneRankReadsAllAndTheOthersTheMiddle) {
  save(bytes_of(std::vector{10, 11, 12}));
  const std::int64_t count = rank == 0 ? 3 : 1;
  const Tensor data = make(Basic::int32, {count});
  read_all(comm, path, contiguous(count, int32), data.view(), options(rank == 0 ? 0 : 4));
  data.expect_holds(bytes_of(rank == 0 ? std::vector{10, 11, 12} : std::vector{11}));
}

TEST_P(Files, AViewThatOneRankIsStillReceivingIsRefused) {
  const Bytes contents = random_bytes(4 * ranks, 1);
  save(contents);
  const Tensor data = make(Basic::int32, {1});
  const Request request = rank == last ? comm.irecv(data.view(), 0, {.stream = stream}) : Request();
  expect_error([&] { write_all(comm, data.view(), path, int32, options(4 * rank)); },
               ErrorCode::overlap, {"irecv in flight"});
  expect_error([&] { read_all(comm, path, int32, data.view(), options()); }, ErrorCode::overlap,
               {"irecv in flight"});
  EXPECT_EQ(load(), contents);
}

TEST_P(Files, AViewIsWrittenOnlyAfterItsReductionOrGetHasEnded) {
  const Buffer data(bytes_of(std::vector{1}), memory);
  const Buffer exposed(bytes_of(std::vector{7}), memory);
  const View view(data.data(), int32);
  const auto write = [&] { write_all(comm, view, path, int32, options(4 * rank)); };
  Request request = comm.iall_reduce(view, Op::sum, {.stream = stream});
  expect_error(write, ErrorCode::overlap, {"all_reduce in flight"});
  request.wait();
  Window window(comm, bytes(exposed.data(), 4), {.stream = stream});
  window.get({next, int32}, view);
  expect_error(write, ErrorCode::overlap, {"get in flight"});
  EXPECT_FALSE(std::filesystem::exists(path));
  window.fence();
  write();
  EXPECT_EQ(load(), bytes_of(std::vector(ranks, 7)));
}

TEST_P(Files, RanksThatWriteTheSameByteAreRefused) {
  DTPACK_SKIP_ON_ONE_RANK();
  const Tensor data = make(Basic::int8, {1000});
  expect_error([&] { write_all(comm, data.view(), path, contiguous(1000, int8), options(7)); },
               ErrorCode::overlap, {"both write byte"});
  // Of these columns, only the last rank's last byte strays into another.
  const std::int64_t stray = 999 * ranks;
  const Type column = structure({1, 1}, {rank, stray + (rank == last ? 0 : rank)},
                                {vector(999, 1, ranks, int8), int8});
  const std::string message =
      "ranks 0 and " + std::to_string(last) + " both write byte " + std::to_string(stray);
  expect_error([&] { write_all(comm, data.view(), path, column, options()); }, ErrorCode::overlap,
               {message.c_str()});
  EXPECT_FALSE(std::filesystem::exists(path));
}

/// A layout of bytes, and the offset in the file of each.
struct Part {
  Type layout = contiguous(0, int8);
  std::int64_t first = 0;
  std::vector<std::int64_t> offsets;

  void add_block(std::int64_t offset, std::int64_t length) {
    for (std::int64_t i = 0; i < length; ++i) offsets.push_back(first + offset + i);
  }
};

/// The parts of all ranks in one file. They begin as a partition, and then some may slip.
class RandomParts {
 public:
  RandomParts(std::uint64_t seed, int ranks)
      : random_(seed), ranks_(ranks), rows_(1 + below(below(4) == 0 ? 400 : 6)) {
    width_ = 1 + below(rows_ < 7 && below(3) == 0 ? 30'000 : 9);
    const bool interleaves = below(4) > 0;
    for (int rank = 0; rank < ranks; ++rank) {
      const std::int64_t slip = below(ranks) == 0 ? 1 + below(width_) : 0;
      parts.push_back(interleaves ? draw(rank * width_ + slip, ranks * width_)
                                  : draw(rank * width_ * rows_ + slip, width_));
    }
  }

  std::int64_t below(std::int64_t bound) { return static_cast<std::int64_t>(random_() % bound); }
  [[nodiscard]] std::int64_t span() const { return rows_ * width_ * ranks_; }
  /// Moves each part anywhere, and some then repeat bytes.
  void scatter() {
    for (Part& part : parts) {
      if (below(4) > 0) part = draw(below(span() * 2 / 3 + 1), 1 + below(2 * width_), true);
    }
  }

  std::vector<Part> parts;

 private:
  Part draw(std::int64_t first, std::int64_t stride, bool is_regular = false) {
    Part part{.first = first, .offsets = {}};
    const std::int64_t kind = below(8);
    if (kind == 0) return part;
    if (kind < 5 || is_regular) {
      // A block may repeat the last element of the one before it, but may not go further back.
      const std::int64_t length = std::min(width_, stride + 1);
      part.layout = vector(rows_, length, stride, int8);
      for (std::int64_t row = 0; row < rows_; ++row) part.add_block(row * stride, length);
      return part;
    }
    std::vector<std::int64_t> lengths;
    std::vector<std::int64_t> starts;
    for (std::int64_t row = 0; row < rows_; ++row) {
      lengths.push_back(below(width_ + 1));
      starts.push_back(row * stride + below(width_ - lengths.back() + 1));
      part.add_block(starts.back(), lengths.back());
    }
    part.layout = hindexed(lengths, starts, int8);
    return part;
  }

  std::mt19937_64 random_;
  int ranks_;
  std::int64_t rows_;
  std::int64_t width_ = 0;
};

TEST_P(Files, RandomLayoutsGiveTheModelsBytesOrAnErrorThatChangesNothing) {
  const std::uint64_t first = setting("DTPACK_TEST_SEED", 0);
  const std::uint64_t count = setting("DTPACK_TEST_MISTAKES", 40);
  std::uint64_t refused_writes = 0;
  std::uint64_t refused_reads = 0;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    SCOPED_TRACE("DTPACK_TEST_SEED=" + std::to_string(seed));
    RandomParts random(seed, ranks);
    const auto variant = static_cast<int>(random.below(6));
    const std::int64_t cap = random.below(2) == 0 ? 1 << 20 : 1000 + random.span() / 9;
    const Bytes before = random_bytes(random.below(random.span()), seed);
    save(before);

    Bytes expected = before;
    std::vector<int> writers(2 * random.span());
    for (int writer = 0; writer < ranks; ++writer) {
      const std::vector<std::int64_t>& offsets = random.parts[writer].offsets;
      const Bytes values = random_bytes(std::ssize(offsets), writer);
      for (std::size_t i = 0; i < offsets.size(); ++i) {
        if (offsets[i] >= std::ssize(expected)) expected.resize(offsets[i] + 1);
        expected[offsets[i]] = values[i];
        ++writers[offsets[i]];
      }
    }
    const Part& own = random.parts[rank];
    const Tensor source =
        make(Basic::int8, {own.layout.size()}, random_bytes(own.layout.size(), rank), variant);
    const auto write = [&] {
      write_all(comm, source.view(), path, own.layout, options(own.first, cap));
    };
    if (std::ranges::max(writers) > 1) {
      expect_error(write, ErrorCode::overlap, {"both write byte"});
      expected = before;
      ++refused_writes;
    } else {
      write();
    }
    EXPECT_TRUE(same_bytes(load(), expected));

    random.scatter();
    const Tensor destination = make(Basic::int8, {own.layout.size()}, {}, variant + 1);
    const auto read = [&] {
      read_all(comm, path, own.layout, destination.view(), options(own.first, cap));
    };
    if (std::ranges::any_of(random.parts, [&](const Part& part) {
          return !part.offsets.empty() && part.offsets.back() >= std::ssize(expected);
        })) {
      expect_error(read, ErrorCode::io, {"the file holds"});
      destination.expect_untouched();
      ++refused_reads;
      continue;
    }
    read();
    Bytes values;
    for (const std::int64_t offset : own.offsets) values.push_back(expected[offset]);
    destination.expect_holds(values);
  }
  if (ranks == 1 || count < 40) return;
  for (const std::uint64_t refused : {refused_writes, refused_reads}) {
    EXPECT_GE(refused, count / 10);
    EXPECT_LE(refused, count * 3 / 4);
  }
}

TEST_P(Files, TooManyRepeatsAreRefused) {
  constexpr std::int64_t count = (1 << 20) + 1;
  Bytes destination(count);
  expect_error([&] { read_all(comm, path, vector(count, 1, 0, byte), destination); },
               ErrorCode::limit, {"repeats bytes"});
}

TEST_P(Files, HostViewsTakeNoScratchAndDeviceViewsStayUnderTheCap) {
  const Shape shape{200, 300};
  const Bytes values = random_bytes(count_of(shape) * 4, rank);
  const Tensor source(Basic::int32, shape, Tensor::Strides::transposed, memory, values);
  const Tensor destination(Basic::int32, shape, Tensor::Strides::padded, memory);
  const Type layout = vector(200, 1200, 1200 * ranks, byte);
  const ScratchMeter meter;
  write_all(comm, source.view(), path, layout, options(1200 * rank, 50'000));
  release_cached_memory();
  read_all(comm, path, layout, destination.view(), options(1200 * rank, 50'000));
  destination.expect_holds(values);
  const bool on_gpu = memory == Memory::device || memory == Memory::managed;
  EXPECT_EQ(meter.peak() > 0, on_gpu);
  EXPECT_EQ(meter.peak(Memory::pinned), meter.peak());
  EXPECT_LE(meter.peak(), 50'000);
}

TEST_P(Files, OneRanksBadLayoutIsAnErrorOnEveryRankAndMakesNoFile) {
  const Tensor data = make(Basic::int32, {4});
  const auto write = [&](const Type& bad, std::int64_t offset = 0) {
    return [=, this, &data] {
      write_all(comm, data.view(), path, rank == last ? bad : contiguous(4, int32),
                options(rank == last ? offset : 16 * rank));
    };
  };
  constexpr ErrorCode invalid = ErrorCode::invalid_argument;
  expect_error(write(contiguous(4, int32), -1), ErrorCode::out_of_range, {"negative offset -1"});
  expect_error(write(hindexed({4}, {-8}, int32)), ErrorCode::out_of_range, {"negative offset -8"});
  expect_error(write(vector(4, 1, -1, int32), 100), invalid, {"decreasing"});
  expect_error(write(indexed({2, 2}, {5, 0}, int32)), invalid, {"from displacement 24 to 0"});
  expect_error(write(vector(2, 2, 1, int32)), ErrorCode::overlap, {"displacement 4 twice"});
  expect_error(write(contiguous(5, int32)), invalid, {"int32 x 4", "int32 x 5"});
  expect_error(write(contiguous(4, float32)), invalid, {"float32"});
  EXPECT_FALSE(std::filesystem::exists(path));
  expect_error([&] { read_all(comm, path, indexed({3, 1}, {0, 1}, int32), data.view()); }, invalid,
               {"decreasing"});
}

TEST_P(Files, AMissingOrShortFileIsAnErrorOnEveryRankAndReadsNothing) {
  const Tensor data = make(Basic::int32, {4});
  const auto read = [&] {
    read_all(comm, path, contiguous(4, int32), data.view(), options(16 * rank));
  };
  expect_error(read, ErrorCode::io, {"could not open", "data.bin"});
  expect_error(
      [&] {
        write_all(comm, data.view(), folder / "no" / "file", contiguous(4, int32),
                  options(16 * rank));
      },
      ErrorCode::io, {"could not open"});
  save(Bytes(16 * ranks - 1));
  expect_error(read, ErrorCode::io, {"the file holds", "reaches to byte"});
  data.expect_untouched();
  save(Bytes(16 * ranks));
  read();
  data.expect_holds(Bytes(16));
}

TEST_P(Files, AFailedWriteIsAnErrorOnEveryRank) {
  // Far beyond any file of MPI's own.
  constexpr std::int64_t limit = std::int64_t{1} << 32;

  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit lowered{limit, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  for (const bool is_long_already : {false, true}) {
    save({});
    if (is_long_already) on_first_rank([&] { std::filesystem::resize_file(path, 2 * limit); });
    MPI_Info hints = MPI_INFO_NULL;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "collective_buffering", "true");
    MPI_Info_set(hints, "romio_cb_write", "enable");
    MPI_File hinted = MPI_FILE_NULL;
    MPI_File_open(MPI_COMM_WORLD, path.c_str(), MPI_MODE_RDWR, hints, &hinted);
    MPI_Info_free(&hints);
    // The ranks' blocks interleave, and the last bytes of the last rank's do not fit.
    for (const auto& [blocks, length] : {std::pair{1, 600}, {6, 100}, {30'000, 2}}) {
      const Tensor data = make(Basic::int32, {blocks * length});
      const std::int64_t offset = limit + 4 + 4 * length * (rank - blocks * ranks);
      const Type layout = vector(blocks, length, length * ranks, int32);
      setrlimit(RLIMIT_FSIZE, &lowered);
      expect_error([&] { write_all(comm, data.view(), path, layout, options(offset)); },
                   ErrorCode::io, {"write"});
      expect_error([&] { write_all(comm, data.view(), hinted, layout, options(offset)); },
                   ErrorCode::io, {"write"});
      setrlimit(RLIMIT_FSIZE, &before);
    }
    MPI_File_close(&hinted);
  }
  std::signal(SIGXFSZ, handler);
}

TEST_P(Files, NamesAreTakenAsTheyAre) {
  const Tensor data = make(Basic::int32, {2}, bytes_of(std::vector{rank, rank}));
  const std::string longest(255, 'n');
  on_first_rank([&] { std::filesystem::create_directories(folder / "d" / longest / longest); });
  const std::string nested = "d/" + longest + "/" + longest + "/c";
  const std::filesystem::path before = std::filesystem::current_path();
  std::filesystem::current_path(folder);
  for (const std::string& name : std::vector<std::string>{
           "run 12:30.bin", "größe.bin", "a", "ufs:b", longest.substr(120), longest, nested}) {
    SCOPED_TRACE(name);
    write_all(comm, data.view(), name, vector(2, 1, ranks, int32), options(4 * rank));
    const Tensor fetched = make(Basic::int32, {2});
    read_all(comm, name, vector(2, 1, ranks, int32), fetched.view(), options(4 * next));
    fetched.expect_holds(bytes_of(std::vector{next, next}));
    path = folder / name;
    EXPECT_EQ(std::ssize(load()), 8 * ranks);
  }
  expect_error([&] { read_all(comm, longest.substr(1), contiguous(2, int32), data.view()); },
               ErrorCode::io, {"could not open"});
  std::filesystem::current_path(before);
}

TEST_P(Files, WhatIsNoFileIsAnErrorOnEveryRank) {
  const Tensor data = make(Basic::int32, {2});
  on_first_rank([&] { mkfifo(path.c_str(), 0600); });
  for (const auto& [name, cause] : {std::pair{folder, "is a folder"},
                                    {path, "is a pipe"},
                                    {folder / std::string("a\0b", 3), "null byte"},
                                    {folder / std::string(256, 'n'), "could not open"},
                                    {"", "could not open"}}) {
    const std::filesystem::path& own = name;
    expect_error([&] { read_all(comm, own, contiguous(2, int32), data.view()); }, ErrorCode::io,
                 {cause});
    expect_error(
        [&] { write_all(comm, data.view(), own, contiguous(2, int32), options(8 * rank)); },
        ErrorCode::io, {cause});
  }
  data.expect_untouched();
}

TEST_P(Files, RanksMustMeanTheSameFileAndDirection) {
  DTPACK_SKIP_ON_ONE_RANK();
  const Tensor data = make(Basic::int32, {1}, bytes_of(std::vector{rank}));
  const auto write = [&](const auto& file) {
    write_all(comm, data.view(), file, int32, options(4 * rank));
  };
  expect_error([&] { write(rank == last ? folder / "other.bin" : path); }, ErrorCode::mismatch,
               {"different files"});
  expect_error([&] { rank == last ? read_all(comm, path, int32, data.view()) : write(path); },
               ErrorCode::mismatch, {"read_all", "write_all"});
  EXPECT_TRUE(std::filesystem::is_empty(folder));

  save({});
  MPI_File file = MPI_FILE_NULL;
  MPI_File_open(MPI_COMM_WORLD, path.c_str(), MPI_MODE_RDWR, MPI_INFO_NULL, &file);
  expect_error([&] { rank == last ? write(file) : write(path); }, ErrorCode::mismatch,
               {"different files"});
  MPI_File_close(&file);
  EXPECT_TRUE(load().empty());

  on_first_rank([&] { std::filesystem::create_symlink(path, folder / "link"); });
  write(rank == last ? folder / "." / "link" : path);
  EXPECT_EQ(std::ssize(load()), 4 * ranks);
}

TEST_P(Files, ACallersFileKeepsItsViewAndPosition) {
  std::vector<int> numbers{10, 11, 12, 13, 14, 15};
  save(bytes_of(numbers));
  MPI_File file = MPI_FILE_NULL;
  MPI_File_open(MPI_COMM_WORLD, path.c_str(), MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
  MPI_File_set_view(file, 4, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
  MPI_File_seek(file, 2, MPI_SEEK_SET);
  const Tensor data = make(Basic::int32, {3});
  read_all(comm, file, vector(3, 1, 2, int32), data.view(), options());
  data.expect_holds(bytes_of(std::vector{10, 12, 14}));
  expect_error(
      [&] { write_all(comm, data.view(), file, contiguous(3, int32), options(12 * rank)); },
      ErrorCode::io, {"read-only"});
  expect_error([&] { read_all(comm, file, contiguous(3, int32), data.view(), options(16)); },
               ErrorCode::io, {"holds 24"});
  int number = 0;
  MPI_File_read(file, &number, 1, MPI_INT, MPI_STATUS_IGNORE);
  EXPECT_EQ(number, 13);
  MPI_File_close(&file);
  expect_error([&] { read_all(comm, file, contiguous(3, int32), data.view()); },
               ErrorCode::invalid_argument, {"MPI_FILE_NULL"});
}

TEST_P(Files, ACallersErrorHandlerIsSetAsideAndPutBack) {
  save(Bytes(12));
  MPI_File file = MPI_FILE_NULL;
  MPI_File_open(MPI_COMM_WORLD, path.c_str(), MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
  MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
  const auto expect_own_handler = [&] {
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    MPI_File_get_errhandler(file, &handler);
    EXPECT_EQ(handler, MPI_ERRORS_ARE_FATAL);
    MPI_Errhandler_free(&handler);
  };
  const Tensor data = make(Basic::int32, {3});
  read_all(comm, file, contiguous(3, int32), data.view(), options());
  expect_own_handler();
  expect_error(
      [&] { write_all(comm, data.view(), file, contiguous(3, int32), options(12 * rank)); },
      ErrorCode::io, {"read-only"});
  expect_own_handler();
  MPI_File_close(&file);
}

DTPACK_OVER_MPI_ALONE(Files);

}  // namespace
}  // namespace dtpack::test
