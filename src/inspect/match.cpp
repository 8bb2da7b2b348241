#include <algorithm>
#include <ostream>
#include <string>

#include "dtpack/inspect.hpp"
#include "inspect/repetition.hpp"
#include "inspect/seek.hpp"
#include "inspect/terms.hpp"
#include "type/basic_info.hpp"

namespace dtpack {
namespace {

using detail::matching_type;
using detail::Term;

/// The basic type of element `index` in repetitions of `type`.
Basic basic_at(const Type& type, std::int64_t index) {
  const std::optional<Basic> basic = type.basic();
  if (!basic) return element_at(type, index, detail::Measure::elements).basic;
  const auto pair = detail::info(*basic).pair;
  if (!pair) return *basic;
  return index % 2 == 0 ? pair->value : pair->index;
}

/// For types of one basic type each. Even pairs repeat after two elements, so those tell.
std::int64_t common_uniform_elements(const Type& a, const Type& b, std::int64_t length) {
  for (std::int64_t i = 0; i < std::min<std::int64_t>(length, 2); ++i) {
    if (matching_type(basic_at(a, i)) != matching_type(basic_at(b, i))) return i;
  }
  return length;
}

/// Bisects on the fingerprints of prefixes, which does not need the terms to line up.
std::int64_t common_mixed_elements(const Term& a, const Term& b, std::int64_t length) {
  const auto agree = [&](std::int64_t n) { return a.fingerprint(n) == b.fingerprint(n); };
  const bool repeat_the_same = a.sequence == b.sequence && a.basic == b.basic;
  if (repeat_the_same || agree(length)) return length;
  std::int64_t agreeing = 0;
  for (std::int64_t differing = length; differing - agreeing > 1;) {
    const std::int64_t middle = agreeing + (differing - agreeing) / 2;
    (agree(middle) ? agreeing : differing) = middle;
  }
  return agreeing;
}

std::string elements_text(std::int64_t count) {
  return std::to_string(count) + (count == 1 ? " element" : " elements");
}

}  // namespace

Match match(const Type& sent, std::int64_t sent_count, const Type& received,
            std::int64_t received_count) {
  detail::require_repeatable("match", "sent count", sent, sent_count);
  detail::require_repeatable("match", "received count", received, received_count);
  const std::int64_t sent_elements = sent_count * sent.elements();
  const std::int64_t received_elements = received_count * received.elements();
  std::int64_t common = std::min(sent_elements, received_elements);
  if (sent.basic() && received.basic()) {
    common = common_uniform_elements(sent, received, common);
  } else {
    common = common_mixed_elements(detail::term_of(sent, sent_count),
                                   detail::term_of(received, received_count), common);
  }
  Match result{.common_elements = common};
  if (common < sent_elements) result.sent = basic_at(sent, common);
  if (common < received_elements) result.received = basic_at(received, common);
  return result;
}

Match match(const Type& sent, const Type& received) { return match(sent, 1, received, 1); }

std::string Match::to_string() const {
  const std::string index = std::to_string(common_elements);
  if (sent && received) {
    return "element " + index + " is sent as " + std::string(name(*sent)) + " but received as " +
           std::string(name(*received));
  }
  if (sent) {
    return "more is sent than received: the receive ends after " + elements_text(common_elements) +
           ", and the send goes on with " + std::string(name(*sent));
  }
  if (received) {
    return "what is sent is a prefix of what is received: it ends after " +
           elements_text(common_elements) + ", and the receive goes on with " +
           std::string(name(*received));
  }
  return "the signatures are equal: " + elements_text(common_elements);
}

std::ostream& operator<<(std::ostream& out, const Match& match) { return out << match.to_string(); }

}  // namespace dtpack
