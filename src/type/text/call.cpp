#include "type/text/call.hpp"

#include <array>

namespace dtpack::detail {
namespace {
namespace grammar {

using Kind = Parameter::Kind;

constexpr Parameter count{Kind::integer, "count"};
constexpr Parameter block_length{Kind::integer, "blocklength", "", "block_length"};
constexpr Parameter lengths{Kind::integers, "lengths", "blocklengths"};
constexpr Parameter displacements{Kind::integers, "displacements"};
constexpr Parameter byte_displacements{Kind::integers, "displacements", "", "displacements_bytes"};
constexpr Parameter order{Kind::order, "order"};
constexpr Parameter element{Kind::type, "type", "oldtype", "element"};

constexpr std::array of_contiguous{count, element};
constexpr std::array of_vector{count, block_length, Parameter{Kind::integer, "stride"}, element};
constexpr std::array of_hvector{count, block_length,
                                Parameter{Kind::integer, "stride", "", "stride_bytes"}, element};
constexpr std::array of_indexed{lengths, displacements, element};
constexpr std::array of_hindexed{lengths, byte_displacements, element};
constexpr std::array of_indexed_block{block_length, displacements, element};
constexpr std::array of_hindexed_block{block_length, byte_displacements, element};
constexpr std::array of_struct{lengths, byte_displacements,
                               Parameter{Kind::types, "types", "", "members"}};
constexpr auto of_subarray = std::to_array<Parameter>({
    {Kind::integers, "sizes"},
    {Kind::integers, "subsizes"},
    {Kind::integers, "starts"},
    order,
    element,
});
constexpr auto of_darray = std::to_array<Parameter>({
    {Kind::integer, "processes", "size"},
    {Kind::integer, "rank"},
    {Kind::integers, "sizes", "gsizes"},
    {Kind::distributions, "distributions", "distribs"},
    {Kind::block_sizes, "block_sizes", "dargs"},
    {Kind::integers, "process_grid", "psizes"},
    order,
    element,
});
constexpr std::array of_resized{element, Parameter{Kind::integer, "lb"},
                                Parameter{Kind::integer, "extent"}};
constexpr std::array of_dup{element};

}  // namespace grammar
}  // namespace

std::span<const Parameter> parameters(Constructor constructor) {
  using namespace grammar;
  switch (constructor) {
    case Constructor::contiguous:
      return of_contiguous;
    case Constructor::vector:
      return of_vector;
    case Constructor::hvector:
      return of_hvector;
    case Constructor::indexed:
      return of_indexed;
    case Constructor::hindexed:
      return of_hindexed;
    case Constructor::indexed_block:
      return of_indexed_block;
    case Constructor::hindexed_block:
      return of_hindexed_block;
    case Constructor::structure:
      return of_struct;
    case Constructor::subarray:
      return of_subarray;
    case Constructor::darray:
      return of_darray;
    case Constructor::resized:
      return of_resized;
    case Constructor::basic:
    case Constructor::dup:
      break;
  }
  return of_dup;
}

std::string usage(Constructor constructor) {
  std::string text(name(constructor));
  std::string_view separator = "(";
  for (const Parameter& parameter : parameters(constructor)) {
    text.append(separator).append(parameter.name);
    separator = ", ";
  }
  return text + ")";
}

Type construct(Constructor constructor, std::span<const Argument> arguments) {
  const auto integer = [&](std::size_t i) { return arguments[i].integer; };
  const auto list = [&](std::size_t i) { return Integers(arguments[i].integers); };
  const auto element = [&](std::size_t i) { return arguments[i].types[0]; };
  switch (constructor) {
    case Constructor::contiguous:
      return contiguous(integer(0), element(1));
    case Constructor::vector:
      return vector(integer(0), integer(1), integer(2), element(3));
    case Constructor::hvector:
      return hvector(integer(0), integer(1), integer(2), element(3));
    case Constructor::indexed:
      return indexed(list(0), list(1), element(2));
    case Constructor::hindexed:
      return hindexed(list(0), list(1), element(2));
    case Constructor::indexed_block:
      return indexed_block(integer(0), list(1), element(2));
    case Constructor::hindexed_block:
      return hindexed_block(integer(0), list(1), element(2));
    case Constructor::structure:
      return structure(list(0), list(1), arguments[2].types);
    case Constructor::subarray:
      return subarray(list(0), list(1), list(2), arguments[3].order, element(4));
    case Constructor::darray:
      return darray(integer(0), integer(1), list(2), arguments[3].distributions, list(4), list(5),
                    arguments[6].order, element(7));
    case Constructor::resized:
      return resized(element(0), integer(1), integer(2));
    case Constructor::basic:
    case Constructor::dup:
      break;
  }
  return dup(element(0));
}

}  // namespace dtpack::detail
