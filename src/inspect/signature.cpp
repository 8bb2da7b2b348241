#include <ostream>
#include <string>

#include "dtpack/inspect.hpp"
#include "inspect/repetition.hpp"
#include "inspect/terms.hpp"

namespace dtpack {
namespace {

using detail::Sequence;
using detail::Term;
using Run = Signature::Run;

Run run_in(const Term& term, std::int64_t element);

/// The run from `element` on, as far as it goes within one repetition of the sequence.
Run run_in(const Sequence& sequence, std::int64_t element) {
  std::size_t i = sequence.term_at(element);
  Run run = run_in(sequence.terms[i], element - sequence.starts[i]);
  while (++i < sequence.terms.size() && element + run.count == sequence.starts[i] &&
         sequence.terms[i].basic == run.basic) {
    run.count += run_in(sequence.terms[i], 0).count;
  }
  return run;
}

Run run_in(const Term& term, std::int64_t element) {
  if (term.sequence == nullptr) return {term.basic, term.count - element};
  const std::int64_t period = term.sequence->elements();
  Run run = run_in(*term.sequence, element % period);
  // A sequence mixes basic types, so a run that enters the next repetition also ends there.
  const std::int64_t end = element + run.count;
  if (end % period == 0 && end < term.elements() && term.basic == run.basic) {
    run.count += run_in(*term.sequence, 0).count;
  }
  return run;
}

class Dump {
 public:
  explicit Dump(std::int64_t max_runs) : runs_left_(max_runs) {}

  std::string of(const Term& term) && {
    if (term.sequence != nullptr && term.count == 1) {
      print(term.sequence->terms);
    } else {
      print(std::span(&term, 1));
    }
    return std::move(text_);
  }

 private:
  void print(std::span<const Term> terms) {
    for (const Term& term : terms) {
      if (&term != terms.data()) text_ += ", ";
      if (runs_left_ == 0) {
        text_ += "...";
        return;
      }
      print(term);
    }
  }

  void print(const Term& term) {
    if (term.sequence == nullptr) {
      text_ += name(term.basic);
      --runs_left_;
    } else {
      text_ += '(';
      print(term.sequence->terms);
      text_ += ')';
    }
    if (term.count != 1) text_.append(" x ").append(std::to_string(term.count));
  }

  std::int64_t runs_left_;
  std::string text_;
};

}  // namespace

Signature::Signature(Type type, std::int64_t count) : type_(std::move(type)), count_(count) {
  detail::require_repeatable("signature", "count", type_, count);
}

Run Signature::run_from(std::int64_t element) const {
  return run_in(detail::term_of(type_, count_), element);
}

std::uint64_t Signature::hash() const {
  return detail::term_of(type_, count_).fingerprint(elements()).hash();
}

std::string Signature::to_string(std::int64_t max_runs) const {
  detail::require_non_negative("signature", "max runs", max_runs);
  return elements() == 0 ? "empty" : Dump(max_runs).of(detail::term_of(type_, count_));
}

std::ostream& operator<<(std::ostream& out, const Signature& signature) {
  return out << signature.to_string();
}

}  // namespace dtpack
