#include "gpu_variants.hpp"

#include <algorithm>
#include <memory>
#include <stdexcept>

#include "cli/gpu.hpp"
#include "dtpack/dtpack.hpp"
#include "gpu_floor.hpp"
#include "gpu_peers.hpp"

namespace dtpack::bench {
namespace {

/// A move's arguments, in host or device memory. Source and destination are filled with floats.
struct Buffers {
  std::byte* source;
  std::byte* destination;
  const std::int32_t* indices;
};

using Bind = std::function<Job(Buffers)>;

struct Case {
  std::int64_t payload_bytes;
  std::int64_t source_bytes;
  std::int64_t destination_bytes;
  double sectors;  ///< That it must read and write.
  std::vector<Target> targets;
  Bind bind;
  std::vector<std::int32_t> indices{0};
  Bind bind_separate{};  ///< The same in a launch for each layout.
};

MoveOptions on_stream(MoveOptions options = {}) {
  options.stream = race_stream();
  return options;
}

/// Small whole numbers, whose sums are exact in any order.
std::vector<float> numbers(std::int64_t bytes, std::size_t period) {
  std::vector<float> values(bytes / 4 + 1);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % period);
  return values;
}

GpuRace set_up(const Case& each) {
  std::vector<float> source = numbers(std::max(each.source_bytes, each.payload_bytes), 251);
  std::vector<float> expected = numbers(std::max(each.destination_bytes, each.payload_bytes), 127);
  const auto bytes = std::as_bytes(std::span(expected));
  const cli::Bytes initial(bytes.begin(), bytes.end());
  const auto from = to_device(std::as_bytes(std::span(source)));
  const auto to = to_device(initial);
  const auto indices = to_device(std::as_bytes(std::span(each.indices)));
  each.bind({reinterpret_cast<std::byte*>(source.data()),
             reinterpret_cast<std::byte*>(expected.data()), each.indices.data()})();
  const auto verified = [&](const Bind& bind) -> Job {
    const Job job =
        bind({from->base(), to->base(), reinterpret_cast<std::int32_t*>(indices->base())});
    cli::gpu::copy(to->base(), initial.data(), std::ssize(initial));
    job();
    cli::Bytes result(initial.size());
    cli::gpu::copy(result.data(), to->base(), std::ssize(result));
    if (!std::ranges::equal(result, bytes))
      throw std::runtime_error("the device and the host give different bytes");
    return [job, from, to, indices] { job(); };
  };
  GpuRace race{each.payload_bytes, verified(each.bind),
               device_copy(to->base(), from->base(), each.payload_bytes),
               each.sectors * sector_bytes / static_cast<double>(2 * each.payload_bytes),
               each.targets};
  if (each.bind_separate) race.others.push_back(on_gpu("separate", verified(each.bind_separate)));
  return race;
}

/// Scaled up from the layout's start, which is enough for the regular ones here.
Footprint footprint_of(const Type& type) {
  const Footprint start = footprint(type, 1 << 22);
  const double scale = static_cast<double>(type.size()) / sector_bytes / start.packed;
  return {start.data * scale, start.tables * scale, start.packed * scale};
}

const Target& target_for_blocks(std::int64_t bytes) {
  return bytes >= targets::long_block_bytes ? targets::long_blocks : targets::short_blocks;
}

/// Rows of `length` floats, with a gap of as many after each.
Type rows_of(std::int64_t payload_bytes, std::int64_t length) {
  return vector(payload_bytes / 4 / length, length, 2 * length, float32);
}

Case summing(const Type& type, const std::optional<Type>& wire = {}) {
  const Footprint sectors = footprint_of(type);
  return {type.size(),
          type.size(),
          type.true_extent(),
          2 * sectors.data + sectors.packed / (wire ? 2 : 1),
          {targets::arithmetic},
          [=](Buffers at) {
            return [from = bytes(at.source, type.size()), to = View(at.destination, type),
                    options = on_stream({.op = Op::sum, .wire_type = wire})] {
              unpack(from, to, options);
            };
          }};
}

Case narrowing(const Type& type) {
  const Footprint sectors = footprint_of(type);
  return {type.size(),
          type.true_extent(),
          type.size(),
          sectors.data + sectors.packed / 2,
          {targets::arithmetic},
          [=](Buffers at) {
            return [from = View(at.source, type), to = bytes(at.destination, type.size()),
                    options = on_stream({.wire_type = bfloat16})] { pack(from, to, options); };
          }};
}

Case copying(const Type& from_type, const Type& to_type, const Target& target) {
  return {from_type.size(),
          from_type.true_extent(),
          to_type.true_extent(),
          footprint_of(from_type).data + footprint_of(to_type).data,
          {target},
          [=](Buffers at) {
            return [from = View(at.source, from_type), to = View(at.destination, to_type)] {
              copy(from, to, on_stream());
            };
          }};
}

/// Packs through indices, or with `scatters` adds atomically through them.
Case selecting(const cli::IndexedWorkload& workload, std::int64_t payload_bytes, bool scatters) {
  // The array has that size, and a quarter of its rows are chosen.
  const std::int64_t scale =
      std::max<std::int64_t>(payload_bytes / workload.row_bytes / workload.rows, 1);
  std::vector<std::int32_t> indices = workload.choose(scale);
  const std::int64_t count = std::ssize(indices);
  const std::int64_t rows = workload.rows * scale;
  const std::int64_t size = count * workload.row_bytes;
  const std::int64_t span = rows * workload.row_bytes;
  const Type row = contiguous(workload.row_bytes / 4, float32);
  const auto bind = [=](Buffers at) -> Job {
    const View view = indexed(View(scatters ? at.destination : at.source, row, rows),
                              View(at.indices, int32, count));
    const View packed = bytes(scatters ? at.source : at.destination, size);
    if (scatters) return [=] { unpack(packed, view, on_stream({.op = Op::sum, .atomic = true})); };
    return [=] { pack(view, packed, on_stream()); };
  };
  const Footprint sectors = footprint_of(indexed_block(1, indices, row));
  if (scatters)
    return {size,
            size,
            span,
            sectors.total() + sectors.data,
            {targets::arithmetic},
            bind,
            std::move(indices)};
  return {size,
          span,
          size,
          sectors.total(),
          {target_for_blocks(workload.row_bytes)},
          bind,
          std::move(indices)};
}

/// Small enough that launches, and not bytes, are most of its cost.
Case halo(bool as_batch) {
  const std::vector<Type> regions = halo_regions(64, float64);
  const Footprint sectors = footprint(regions);
  const auto size = static_cast<std::int64_t>(sectors.packed * sector_bytes);
  const auto together = [=](Buffers at) -> Job {
    std::vector<View> views;
    views.reserve(regions.size());
    for (const Type& region : regions) views.emplace_back(at.source, region);
    const View packed = bytes(at.destination, size);
    if (as_batch) return [batch = Batch(views), packed] { pack(batch, packed, on_stream()); };
    return [views, packed] { pack(views, packed, on_stream()); };
  };
  const auto separate = [=](Buffers at) -> Job {
    std::vector<std::pair<View, View>> moves;
    for (const Type& region : regions) {
      moves.emplace_back(View(at.source, region), bytes(at.destination, region.size()));
      at.destination += region.size();
    }
    return [moves, options = on_stream()] {
      for (const auto& [view, packed] : moves) pack(view, packed, options);
    };
  };
  return {size,
          regions[0].extent(),
          size,
          sectors.total(),
          as_batch ? std::vector{targets::halo} : std::vector<Target>(),
          together,
          {0},
          separate};
}

/// Rows of 1,024 floats, read by columns.
Type columns_of(std::int64_t payload_bytes) {
  return hvector(1024, 1, 4, vector(payload_bytes / 4096, 1, 1024, float32));
}

/// Blocks of 1,001 bytes, each aligned differently.
Type odd_rows_of(std::int64_t payload_bytes) {
  return hvector(payload_bytes / 1001, 1001, 1103, byte);
}

}  // namespace

std::vector<Variant> variants() {
  std::vector<Variant> all;
  const auto add = [&](const std::string& name, const auto& make) {
    all.push_back({name, [make](std::int64_t bytes) { return set_up(make(bytes)); }});
  };
  for (const std::int64_t length : {1, 512}) {
    const std::string rows = "_x" + std::to_string(length);
    add("sum" + rows, [=](std::int64_t bytes) { return summing(rows_of(bytes, length)); });
    add("narrow" + rows, [=](std::int64_t bytes) { return narrowing(rows_of(bytes, length)); });
    add("widen_sum" + rows,
        [=](std::int64_t bytes) { return summing(rows_of(bytes, length), bfloat16); });
    add("copy" + rows, [=](std::int64_t bytes) {
      return copying(rows_of(bytes, length), rows_of(bytes, 64), target_for_blocks(4 * length));
    });
  }
  add("sum_transposed", [](std::int64_t bytes) { return summing(columns_of(bytes)); });
  add("copy_transposed", [](std::int64_t bytes) {
    return copying(columns_of(bytes), rows_of(bytes, bytes / 4096), targets::transposes);
  });
  add("misaligned_rows", [](std::int64_t bytes) {
    const Type rows = odd_rows_of(bytes);
    return copying(rows, contiguous(rows.size(), byte), targets::long_blocks);
  });
  for (const cli::IndexedWorkload& workload : cli::indexed_workloads) {
    add(std::string(workload.name) + "_select",
        [=](std::int64_t bytes) { return selecting(workload, bytes, false); });
    add(std::string(workload.name) + "_add",
        [=](std::int64_t bytes) { return selecting(workload, bytes, true); });
  }
  add("halo_list", [](std::int64_t) { return halo(false); });
  add("halo_batch", [](std::int64_t) { return halo(true); });
  return all;
}

}  // namespace dtpack::bench
