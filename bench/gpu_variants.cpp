#include "gpu_variants.hpp"

#include <algorithm>
#include <memory>
#include <stdexcept>

#include "cli/sample.hpp"
#include "cli/workloads.hpp"
#include "device/cuda_check.hpp"
#include "dtpack/dtpack.hpp"

namespace dtpack::bench {
namespace {

/// A move's arguments, in host or device memory. Source and destination are filled with floats.
struct Buffers {
  std::byte* source;
  std::byte* destination;
  const std::int32_t* indices;
};

struct Case {
  std::int64_t payload_bytes;
  std::int64_t source_bytes;
  std::int64_t destination_bytes;
  std::function<std::function<void()>(Buffers)> bind;
  std::vector<std::int32_t> indices{0};
};

template <class T>
std::shared_ptr<cli::Sample> to_device(const std::vector<T>& values) {
  const auto size = static_cast<std::int64_t>(values.size() * sizeof(T));
  auto sample = std::make_shared<cli::Sample>(contiguous(size, byte), Memory::device);
  device::check(cudaMemcpy(sample->base(), values.data(), size, cudaMemcpyHostToDevice),
                "cudaMemcpy");
  return sample;
}

/// Small whole numbers, whose sums are exact in any order.
std::vector<float> numbers(std::int64_t bytes, std::size_t period) {
  std::vector<float> values(bytes / 4 + 1);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % period);
  return values;
}

VariantSetup set_up(const Case& each) {
  std::vector<float> source = numbers(std::max(each.source_bytes, each.payload_bytes), 251);
  std::vector<float> expected = numbers(std::max(each.destination_bytes, each.payload_bytes), 127);
  const auto from = to_device(source);
  const auto to = to_device(expected);
  const auto indices = to_device(each.indices);
  const std::function<void()> move =
      each.bind({from->base(), to->base(), reinterpret_cast<std::int32_t*>(indices->base())});
  move();
  each.bind({reinterpret_cast<std::byte*>(source.data()),
             reinterpret_cast<std::byte*>(expected.data()), each.indices.data()})();
  const auto bytes = std::as_bytes(std::span(expected));
  cli::Bytes result(bytes.size());
  device::check(cudaMemcpy(result.data(), to->base(), result.size(), cudaMemcpyDeviceToHost),
                "cudaMemcpy");
  if (!std::ranges::equal(result, bytes)) {
    throw std::runtime_error("the device and the host give different bytes");
  }
  return {each.payload_bytes, [move, indices] { move(); },
          [from, to, size = each.payload_bytes] {
            device::check(cudaMemcpyAsync(to->base(), from->base(), size, cudaMemcpyDeviceToDevice),
                          "cudaMemcpyAsync");
          }};
}

/// Rows of `length` floats, with a gap of as many after each.
Type rows_of(std::int64_t payload_bytes, std::int64_t length) {
  return vector(payload_bytes / 4 / length, length, 2 * length, float32);
}

Case unpacking(const Type& type, const MoveOptions& options) {
  return {type.size(), type.size(), type.extent(), [=](Buffers at) {
            return [from = bytes(at.source, type.size()), to = View(at.destination, type),
                    options] { unpack(from, to, options); };
          }};
}

Case narrowing(const Type& type) {
  return {type.size(), type.extent(), type.size(), [=](Buffers at) {
            return [from = View(at.source, type), to = bytes(at.destination, type.size())] {
              pack(from, to, {.wire_type = bfloat16});
            };
          }};
}

Case copying(const Type& from_type, const Type& to_type) {
  return {from_type.size(), from_type.extent(), to_type.extent(), [=](Buffers at) {
            return [from = View(at.source, from_type), to = View(at.destination, to_type)] {
              copy(from, to);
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
  const auto bind =
      [=, row = contiguous(workload.row_bytes / 4, float32)](Buffers at) -> std::function<void()> {
    const View view = indexed(View(scatters ? at.destination : at.source, row, rows),
                              View(at.indices, int32, count));
    const View packed = bytes(scatters ? at.source : at.destination, size);
    if (scatters) return [=] { unpack(packed, view, {.op = Op::sum, .atomic = true}); };
    return [=] { pack(view, packed); };
  };
  return {size, scatters ? size : span, scatters ? span : size, bind, std::move(indices)};
}

/// The 26 regions, three cells deep, next to the boundary of each of four fields.
Case halo(bool as_batch) {
  constexpr std::int64_t n = 128;
  constexpr std::int64_t depth = 3;
  std::vector<Type> regions;
  std::int64_t size = 0;
  for (std::int64_t i = 0; i < std::int64_t{4} * 27; ++i) {
    if (i % 27 == 13) continue;
    std::vector<std::int64_t> lengths{1};
    std::vector<std::int64_t> starts{i / 27};
    for (const std::int64_t side : {i / 9 % 3, i / 3 % 3, i % 3}) {
      lengths.push_back(side == 1 ? n - 2 * depth : depth);
      starts.push_back(side == 0 ? 0 : side == 1 ? depth : n - depth);
    }
    size += regions.emplace_back(subarray({4, n, n, n}, lengths, starts, float32)).size();
  }
  return {size, regions[0].extent(), size, [=](Buffers at) -> std::function<void()> {
            std::vector<View> views;
            views.reserve(regions.size());
            for (const Type& region : regions) views.emplace_back(at.source, region);
            const View packed = bytes(at.destination, size);
            if (as_batch) return [batch = Batch(views), packed] { pack(batch, packed); };
            return [views, packed] { pack(views, packed); };
          }};
}

}  // namespace

std::vector<Variant> variants() {
  std::vector<Variant> all;
  const auto add = [&](const std::string& name, const auto& make) {
    all.push_back({name, [make](std::int64_t bytes) { return set_up(make(bytes)); }});
  };
  for (const std::int64_t length : {1, 512}) {
    const std::string rows = "_x" + std::to_string(length);
    add("sum" + rows,
        [=](std::int64_t bytes) { return unpacking(rows_of(bytes, length), {.op = Op::sum}); });
    add("narrow" + rows, [=](std::int64_t bytes) { return narrowing(rows_of(bytes, length)); });
    add("widen_sum" + rows, [=](std::int64_t bytes) {
      return unpacking(rows_of(bytes, length), {.op = Op::sum, .wire_type = bfloat16});
    });
    add("copy" + rows,
        [=](std::int64_t bytes) { return copying(rows_of(bytes, length), rows_of(bytes, 64)); });
  }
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
