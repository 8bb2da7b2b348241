#include "mpi/window/descriptions.hpp"

#include <cstring>
#include <utility>

#include "view/view_access.hpp"

namespace dtpack::detail {
namespace {

constexpr std::size_t max_known_types = 256;

/// The text of the target's type follows it, unless an earlier access has brought that.
struct AccessHeader {
  std::int16_t kind;
  std::int16_t op;
  std::int32_t is_deferred;
  std::int64_t count;
  std::int64_t offset_bytes;
  std::size_t type_index;  ///< Among the types that this origin has sent to this target.
  std::size_t text_bytes;
};

}  // namespace

mpi::BytesByRank describe_accesses(std::span<const Access> accesses) {
  mpi::BytesByRank descriptions;
  std::map<int, std::map<const Node*, std::size_t>> sent_types;
  for (const Access& access : accesses) {
    const Target& target = access.target;
    auto& types = sent_types[target.peer];
    const auto [type, is_new] = types.try_emplace(&node_of(target.layout), types.size());
    const std::string text = is_new ? target.layout.to_string() : std::string();
    const AccessHeader header{.kind = static_cast<std::int16_t>(access.kind),
                              .op = static_cast<std::int16_t>(access.op),
                              .is_deferred = access.is_deferred ? 1 : 0,
                              .count = target.count,
                              .offset_bytes = target.offset_bytes,
                              .type_index = type->second,
                              .text_bytes = text.size()};
    descriptions[target.peer]
        .append(reinterpret_cast<const char*>(&header), sizeof header)
        .append(text);
  }
  return descriptions;
}

std::vector<IncomingAccess> DescriptionReader::read(const mpi::BytesByRank& descriptions) {
  const device::Location location = ViewAccess::location(window_);
  std::vector<IncomingAccess> accesses;
  for (const auto& [origin, description] : descriptions) {
    std::vector<Type> types;
    for (std::string_view rest = description; !rest.empty();) {
      AccessHeader header{};
      std::memcpy(&header, rest.data(), sizeof header);
      if (header.type_index == types.size())
        types.push_back(parse(rest.substr(sizeof header, header.text_bytes)));
      rest.remove_prefix(sizeof header + header.text_bytes);
      accesses.push_back(
          {origin, static_cast<Access::Kind>(header.kind), static_cast<Op>(header.op),
           View(ViewAccess::pointer(window_, header.offset_bytes), types[header.type_index],
                header.count, {.memory = location.memory, .device = location.device}),
           header.is_deferred != 0});
    }
  }
  return accesses;
}

const Type& DescriptionReader::parse(std::string_view text) {
  if (const auto found = known_types_.find(text); found != known_types_.end()) return found->second;
  if (known_types_.size() == max_known_types) known_types_.clear();
  const Type& type = known_types_.emplace(text, Type::parse(text)).first->second;
  static_cast<void>(plan_of(node_of(type)));
  return type;
}

}  // namespace dtpack::detail
