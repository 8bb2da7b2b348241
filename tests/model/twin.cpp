#include "model/model.hpp"

namespace dtpack::test::twin {
namespace {

using List = std::vector<std::int64_t>;

/// Block i is `lengths[i]` elements at `displacements[i]` units.
Model blocks(Integers lengths, Integers displacements, std::int64_t unit_bytes,
             const Model& element) {
  Model model;
  for (std::size_t i = 0; i < lengths.size(); ++i) {
    model.append(element, displacements[i] * unit_bytes, lengths[i]);
  }
  return model;
}

Model strided(std::int64_t count, std::int64_t block_length, std::int64_t stride_bytes,
              const Model& element) {
  Model model;
  for (std::int64_t i = 0; i < count; ++i) model.append(element, i * stride_bytes, block_length);
  return model;
}

/// Those elements of an array for which `takes(dimension, index)` holds in every dimension.
template <class Takes>
Model array_part(Integers sizes, Order order, Model model, const Takes& takes) {
  for (std::size_t step = 0; step < sizes.size(); ++step) {
    const std::size_t d = order == Order::fortran ? step : sizes.size() - 1 - step;
    const std::int64_t extent = model.extent();
    Model wider;
    for (std::int64_t i = 0; i < sizes[d]; ++i) {
      if (takes(d, i)) wider.append(model, i * extent);
    }
    wider.set_markers(0, sizes[d] * extent);
    model = std::move(wider);
  }
  return model;
}

}  // namespace

Sample basic(Basic basic) { return {basic, Model(basic)}; }

Sample contiguous(std::int64_t count, const Sample& element) {
  return {dtpack::contiguous(count, element.type), element.model.repeated(count)};
}

Sample vector(std::int64_t count, std::int64_t block_length, std::int64_t stride,
              const Sample& element) {
  return {dtpack::vector(count, block_length, stride, element.type),
          strided(count, block_length, stride * element.model.extent(), element.model)};
}

Sample hvector(std::int64_t count, std::int64_t block_length, std::int64_t stride_bytes,
               const Sample& element) {
  return {dtpack::hvector(count, block_length, stride_bytes, element.type),
          strided(count, block_length, stride_bytes, element.model)};
}

Sample indexed(Integers lengths, Integers displacements, const Sample& element) {
  return {dtpack::indexed(lengths, displacements, element.type),
          blocks(lengths, displacements, element.model.extent(), element.model)};
}

Sample hindexed(Integers lengths, Integers displacements_bytes, const Sample& element) {
  return {dtpack::hindexed(lengths, displacements_bytes, element.type),
          blocks(lengths, displacements_bytes, 1, element.model)};
}

Sample indexed_block(std::int64_t block_length, Integers displacements, const Sample& element) {
  const List lengths(displacements.size(), block_length);
  return {dtpack::indexed_block(block_length, displacements, element.type),
          blocks(lengths, displacements, element.model.extent(), element.model)};
}

Sample hindexed_block(std::int64_t block_length, Integers displacements_bytes,
                      const Sample& element) {
  const List lengths(displacements_bytes.size(), block_length);
  return {dtpack::hindexed_block(block_length, displacements_bytes, element.type),
          blocks(lengths, displacements_bytes, 1, element.model)};
}

Sample structure(Integers lengths, Integers displacements_bytes,
                 const std::vector<Sample>& members) {
  std::vector<Type> types;
  Model model;
  for (std::size_t i = 0; i < members.size(); ++i) {
    types.push_back(members[i].type);
    model.append(members[i].model, displacements_bytes[i], lengths[i]);
  }
  return {dtpack::structure(lengths, displacements_bytes, types), model};
}

Sample subarray(Integers sizes, Integers subsizes, Integers starts, Order order,
                const Sample& element) {
  const auto is_inside = [&](std::size_t d, std::int64_t index) {
    return starts[d] <= index && index < starts[d] + subsizes[d];
  };
  return {dtpack::subarray(sizes, subsizes, starts, order, element.type),
          array_part(sizes, order, element.model, is_inside)};
}

Sample darray(std::int64_t processes, std::int64_t rank, Integers sizes,
              const std::vector<Distribution>& distributions, Integers block_sizes,
              Integers process_grid, Order order, const Sample& element) {
  const auto is_owned = [&](std::size_t d, std::int64_t index) {
    if (distributions[d] == Distribution::none) return true;
    std::int64_t ranks_per_step = 1;
    for (std::size_t later = d + 1; later < sizes.size(); ++later) {
      ranks_per_step *= process_grid[later];
    }
    std::int64_t block = block_sizes[d];
    if (block == default_block) {
      const bool is_cyclic = distributions[d] == Distribution::cyclic;
      block = is_cyclic ? 1 : (sizes[d] + process_grid[d] - 1) / process_grid[d];
    }
    return index / block % process_grid[d] == rank / ranks_per_step % process_grid[d];
  };
  return {dtpack::darray(processes, rank, sizes, distributions, block_sizes, process_grid, order,
                         element.type),
          array_part(sizes, order, element.model, is_owned)};
}

Sample resized(const Sample& element, std::int64_t lb, std::int64_t extent) {
  Model model = element.model;
  model.set_markers(lb, lb + extent);
  return {dtpack::resized(element.type, lb, extent), model};
}

Sample dup(const Sample& element) { return {dtpack::dup(element.type), element.model}; }

}  // namespace dtpack::test::twin
