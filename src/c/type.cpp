#include "dtpack/c/type.h"

#include <array>
#include <utility>

#include "c/values.hpp"
#include "dtpack/constructors.hpp"
#include "type/basic_info.hpp"

namespace dt = dtpack;
using namespace dtpack::c;

namespace {

static_assert(DTPACK_TWO_DOUBLE + 1 == dt::detail::basic_count);
static_assert(DTPACK_DEFAULT_BLOCK == dt::default_block);

constexpr auto basic_types = []<std::size_t... number>(std::index_sequence<number...>) {
  return std::array{dtpack_type{static_cast<dt::Basic>(number)}...};
}(std::make_index_sequence<dt::detail::basic_count>());

dt::Order order_of(dtpack_order order) { return enumerator(order, dt::Order::fortran, "order"); }

}  // namespace

const dtpack_type* dtpack_basic_type(dtpack_basic basic) {
  return is_enumerator(basic, last_basic) ? &basic_types[basic] : nullptr;
}

const char* dtpack_basic_name(dtpack_basic basic) {
  // NOLINTNEXTLINE(*-stringview-data-usage): the names are literals.
  return is_enumerator(basic, last_basic) ? name(static_cast<dt::Basic>(basic)).data() : nullptr;
}

dtpack_error_code dtpack_type_contiguous(int64_t count, const dtpack_type* element,
                                         dtpack_type** result) {
  return create(result, [&] { return dt::contiguous(count, value_of(element, "element")); });
}

dtpack_error_code dtpack_type_vector(int64_t count, int64_t block_length, int64_t stride,
                                     const dtpack_type* element, dtpack_type** result) {
  return create(result, [&] {
    return dt::vector(count, block_length, stride, value_of(element, "element"));
  });
}

dtpack_error_code dtpack_type_hvector(int64_t count, int64_t block_length, int64_t stride_bytes,
                                      const dtpack_type* element, dtpack_type** result) {
  return create(result, [&] {
    return dt::hvector(count, block_length, stride_bytes, value_of(element, "element"));
  });
}

dtpack_error_code dtpack_type_indexed(int64_t count, const int64_t* lengths,
                                      const int64_t* displacements, const dtpack_type* element,
                                      dtpack_type** result) {
  return create(result, [&] {
    return dt::indexed(list_of(lengths, count, "lengths"),
                       list_of(displacements, count, "displacements"),
                       value_of(element, "element"));
  });
}

dtpack_error_code dtpack_type_hindexed(int64_t count, const int64_t* lengths,
                                       const int64_t* displacements_bytes,
                                       const dtpack_type* element, dtpack_type** result) {
  return create(result, [&] {
    return dt::hindexed(list_of(lengths, count, "lengths"),
                        list_of(displacements_bytes, count, "displacements_bytes"),
                        value_of(element, "element"));
  });
}

dtpack_error_code dtpack_type_indexed_block(int64_t count, int64_t block_length,
                                            const int64_t* displacements,
                                            const dtpack_type* element, dtpack_type** result) {
  return create(result, [&] {
    return dt::indexed_block(block_length, list_of(displacements, count, "displacements"),
                             value_of(element, "element"));
  });
}

dtpack_error_code dtpack_type_hindexed_block(int64_t count, int64_t block_length,
                                             const int64_t* displacements_bytes,
                                             const dtpack_type* element, dtpack_type** result) {
  return create(result, [&] {
    return dt::hindexed_block(block_length,
                              list_of(displacements_bytes, count, "displacements_bytes"),
                              value_of(element, "element"));
  });
}

dtpack_error_code dtpack_type_structure(int64_t count, const int64_t* lengths,
                                        const int64_t* displacements_bytes,
                                        const dtpack_type* const* members, dtpack_type** result) {
  const auto member_of = [](const dtpack_type* member) { return value_of(member, "the type"); };
  return create(result, [&] {
    return dt::structure(list_of(lengths, count, "lengths"),
                         list_of(displacements_bytes, count, "displacements_bytes"),
                         converted(members, count, "members", member_of));
  });
}

dtpack_error_code dtpack_type_subarray(int64_t dimensions, const int64_t* sizes,
                                       const int64_t* subsizes, const int64_t* starts,
                                       dtpack_order order, const dtpack_type* element,
                                       dtpack_type** result) {
  return create(result, [&] {
    return dt::subarray(
        list_of(sizes, dimensions, "sizes"), list_of(subsizes, dimensions, "subsizes"),
        list_of(starts, dimensions, "starts"), order_of(order), value_of(element, "element"));
  });
}

dtpack_error_code dtpack_type_darray(int64_t processes, int64_t rank, int64_t dimensions,
                                     const int64_t* sizes, const dtpack_distribution* distributions,
                                     const int64_t* block_sizes, const int64_t* process_grid,
                                     dtpack_order order, const dtpack_type* element,
                                     dtpack_type** result) {
  const auto distribution_of = [](dtpack_distribution distribution) {
    return enumerator(distribution, dt::Distribution::cyclic, "the distribution");
  };
  return create(result, [&] {
    return dt::darray(processes, rank, list_of(sizes, dimensions, "sizes"),
                      converted(distributions, dimensions, "distributions", distribution_of),
                      list_of(block_sizes, dimensions, "block_sizes"),
                      list_of(process_grid, dimensions, "process_grid"), order_of(order),
                      value_of(element, "element"));
  });
}

dtpack_error_code dtpack_type_resized(const dtpack_type* element, int64_t lb, int64_t extent,
                                      dtpack_type** result) {
  return create(result, [&] { return dt::resized(value_of(element, "element"), lb, extent); });
}

dtpack_error_code dtpack_type_dup(const dtpack_type* element, dtpack_type** result) {
  return create(result, [&] { return dt::dup(value_of(element, "element")); });
}

dtpack_error_code dtpack_type_parse(const char* text, dtpack_type** result) {
  return create(result, [&] { return dt::Type::parse(&required(text, "text")); });
}

void dtpack_type_free(dtpack_type* type) {
  // Callers keep basic and derived types in one list, and free them all.
  if (type != nullptr && type != dtpack_basic_type(number_of(type->value.basic()))) delete type;
}

dtpack_error_code dtpack_type_to_string(const dtpack_type* type, char** text) {
  return produce_text(text, [&] { return value_of(type, "type").to_string(); });
}

dtpack_error_code dtpack_type_size(const dtpack_type* type, int64_t* size) {
  return produce(size, "size", [&] { return value_of(type, "type").size(); });
}

dtpack_error_code dtpack_type_extent(const dtpack_type* type, int64_t* lb, int64_t* extent) {
  return produce(extent, "extent", [&] {
    required(lb, "lb") = value_of(type, "type").lb();
    return type->value.extent();
  });
}

dtpack_error_code dtpack_type_true_extent(const dtpack_type* type, int64_t* true_lb,
                                          int64_t* true_extent) {
  return produce(true_extent, "true_extent", [&] {
    required(true_lb, "true_lb") = value_of(type, "type").true_lb();
    return type->value.true_extent();
  });
}

dtpack_error_code dtpack_type_elements(const dtpack_type* type, int64_t* elements) {
  return produce(elements, "elements", [&] { return value_of(type, "type").elements(); });
}

dtpack_error_code dtpack_type_basic(const dtpack_type* type, dtpack_basic* basic) {
  return produce(basic, "basic", [&] { return number_of(value_of(type, "type").basic()); });
}
