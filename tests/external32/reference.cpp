#include "external32/reference.hpp"

#include <algorithm>
#include <cfloat>
#include <iterator>

namespace dtpack::test {
namespace {

using Part = std::span<std::byte>;

bool is_x87(Basic basic) {
  return LDBL_MANT_DIG == 64 &&
         (basic == Basic::long_double || basic == Basic::complex_long_double);
}

std::int64_t parts_of(Basic basic) { return name(basic).starts_with("complex") ? 2 : 1; }

template <class Visit>
void for_each_part(const Model& model, Bytes& native, const Visit& visit) {
  std::byte* next = native.data();
  for (const Model::Entry& entry : model.entries()) {
    const std::int64_t bytes = entry.size() / parts_of(entry.basic);
    for (std::int64_t i = 0; i < parts_of(entry.basic); ++i, next += bytes) {
      visit(entry.basic, Part(next, bytes));
    }
  }
}

/// The sign and exponent are the same; the significand loses its explicit leading bit.
void append_x87(Part part, Bytes& external) {
  external.insert(external.end(), {part[9], part[8]});
  for (int i = 7; i >= 0; --i)
    external.push_back(part[i] << 1 | (i > 0 ? part[i - 1] >> 7 : std::byte{}));
  external.resize(external.size() + 6);
}

}  // namespace

std::int64_t reference_external_size(Basic basic) {
  if (basic == Basic::wchar) return 2;
  if (basic == Basic::c_long || basic == Basic::c_ulong) return 4;
  return Model(basic).size();
}

void make_representable(const Model& model, Bytes& native) {
  for_each_part(model, native, [](Basic basic, Part part) {
    if (is_x87(basic)) {
      part[7] |= std::byte{0x80};
      part[8] = (part[8] | std::byte{1}) & ~std::byte{2};  // Neither subnormal nor infinite.
      std::ranges::fill(part.subspan(10), std::byte{});
      return;
    }
    const bool is_negative = basic == Basic::c_long && part[3] >= std::byte{0x80};
    std::ranges::fill(part.subspan(reference_external_size(basic) / parts_of(basic)),
                      is_negative ? std::byte{0xff} : std::byte{});
  });
}

Bytes reference_external32(const Model& model, const Bytes& native) {
  Bytes copy = native;
  Bytes external;
  for_each_part(model, copy, [&](Basic basic, Part part) {
    if (is_x87(basic)) return append_x87(part, external);
    std::ranges::reverse_copy(part.first(reference_external_size(basic) / parts_of(basic)),
                              std::back_inserter(external));
  });
  return external;
}

}  // namespace dtpack::test
