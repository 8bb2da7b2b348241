#include "inspect/terms.hpp"

#include <algorithm>

#include "type/node.hpp"

namespace dtpack::detail {
namespace {

/// A member's sequence is spliced into its struct's if it is this short, which reads better in a
/// dump. Splicing every one would unroll the type.
constexpr std::size_t max_spliced_terms = 4;

void append(std::vector<Term>& terms, const Term& term) {
  if (term.count == 0) return;
  if (!terms.empty() && terms.back().basic == term.basic &&
      terms.back().sequence == term.sequence) {
    terms.back().count += term.count;
  } else {
    terms.push_back(term);
  }
}

std::vector<Term> terms_of_struct(const Node& node) {
  std::vector<Term> members;
  for (std::int64_t i = 0; i < node.count; ++i) {
    append(members, term_of(node.member(i), node.length(i)));
  }
  std::vector<Term> terms;
  for (const Term& member : members) {
    const Sequence* inner = member.sequence;
    if (member.count == 1 && inner != nullptr && inner->terms.size() <= max_spliced_terms) {
      for (const Term& term : inner->terms) append(terms, term);
    } else {
      append(terms, member);
    }
  }
  return terms;
}

Sequence sequence_of_struct(const Node& node) {
  Sequence sequence{terms_of_struct(node), {0}, {Fingerprint()}};
  for (const Term& term : sequence.terms) {
    sequence.starts.push_back(sequence.starts.back() + term.elements());
    sequence.prefixes.push_back(sequence.prefixes.back().then(term.fingerprint(term.elements())));
  }
  return sequence;
}

}  // namespace

std::int64_t Term::elements() const {
  return sequence != nullptr ? count * sequence->elements() : count;
}

Fingerprint Term::fingerprint(std::int64_t length) const {
  if (sequence == nullptr) return Fingerprint(basic).repeated(length);
  const Fingerprint whole = sequence->prefixes.back().repeated(length / sequence->elements());
  const std::int64_t rest = length % sequence->elements();
  if (rest == 0) return whole;
  const std::size_t last = sequence->term_at(rest);
  return whole.then(sequence->prefixes[last])
      .then(sequence->terms[last].fingerprint(rest - sequence->starts[last]));
}

std::size_t Sequence::term_at(std::int64_t element) const {
  return std::ranges::upper_bound(starts, element) - starts.begin() - 1;
}

Term term_of(const Type& type, std::int64_t count) {
  const std::int64_t elements = count * type.elements();
  if (elements == 0) return {};
  // Every level with one member merely repeats it.
  const Node* node = &node_of(type);
  while (node->members.size() == 1) node = &node_of(node->members[0]);
  if (node->is_scalar()) return {elements, node->summary.basic.value_or(Basic::byte)};

  const auto& sequence = node->attachments.get<Sequence>([&] { return sequence_of_struct(*node); });
  const Term& first = sequence.terms[0];
  const std::int64_t repetitions = elements / sequence.elements();
  if (sequence.terms.size() == 1) return {repetitions * first.count, first.basic, first.sequence};
  return {repetitions, first.basic, &sequence};
}

}  // namespace dtpack::detail
