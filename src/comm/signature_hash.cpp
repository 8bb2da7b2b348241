#include "comm/signature_hash.hpp"

#include <ostream>
#include <vector>

#include "dtpack/constructors.hpp"
#include "dtpack/inspect.hpp"
#include "inspect/terms.hpp"
#include "type/basic_info.hpp"
#include "view/view_access.hpp"

namespace dtpack::detail {
namespace {

/// For a view that holds data.
std::int64_t repetitions_in(const View& view) {
  return view.size() / ViewAccess::element(view).size();
}

Term term_in(const View& view) {
  return view.size() > 0 ? term_of(ViewAccess::element(view), repetitions_in(view)) : Term();
}

std::uint64_t hash_mixed_types(Views views) {
  Fingerprint all;
  for (const View& view : views) {
    if (const Term term = term_in(view); term.count > 0)
      all = all.then(term.fingerprint(term.elements()));
  }
  return all.hash();
}

std::uint64_t hash_basic_types(Views views) {
  Term all;
  for (const View& view : views) {
    const Term term = term_in(view);
    if (term.count == 0) continue;
    const Basic type = matching_type(term.basic);
    if (term.sequence != nullptr || (all.count > 0 && type != all.basic))
      return hash_mixed_types(views);
    all = {all.count + term.count, type};
  }
  return hash_signature(all.basic, all.count);
}

}  // namespace

constinit std::atomic<std::string (*)(Views)> name_own_dtypes = nullptr;

std::uint64_t hash_signature(Views views) {
  std::uint64_t hash = hash_basic_types(views);
  if (const auto names_in = name_own_dtypes.load()) {
    for (const unsigned char letter : names_in(views)) hash = mix(hash, letter);
  }
  return hash;
}

SignatureHash::SignatureHash(Views views) : hash(hash_signature(views)) {
  std::vector<std::int64_t> counts;
  std::vector<Type> types;
  for (const View& view : views) {
    if (view.size() == 0) continue;
    bytes += view.size();
    counts.push_back(repetitions_in(view));
    // Without an extent, no number of them can overflow.
    types.push_back(resized(ViewAccess::element(view), 0, 0));
  }
  if (bytes == 0) return;
  constexpr std::int64_t max_runs = 8;
  const Type all = structure(counts, std::vector<std::int64_t>(counts.size()), std::move(types));
  const auto names_in = name_own_dtypes.load();
  const std::string names = names_in != nullptr ? names_in(views) : "";
  text = ShortText<64>((names.empty() ? "" : names + " as ") + Signature(all).to_string(max_runs));
}

std::ostream& operator<<(std::ostream& out, const SignatureHash& signature) {
  if (signature.bytes == 0) return out << "nothing";
  return out << signature.text.get() << " (" << signature.bytes << " bytes)";
}

}  // namespace dtpack::detail
