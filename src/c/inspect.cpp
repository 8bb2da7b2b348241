#include "dtpack/c/inspect.h"

#include <array>

#include "c/values.hpp"
#include "dtpack/explain.hpp"
#include "dtpack/inspect.hpp"

namespace dt = dtpack;
using namespace dtpack::c;

namespace {

[[noreturn]] void refuse_first(int64_t first, int64_t size) {
  if (first < 0) refuse("first is " + std::to_string(first) + "; it must not be negative");
  refuse("first is " + std::to_string(first) + ", but there are only " + std::to_string(size),
         dt::ErrorCode::out_of_range);
}

std::optional<dt::Basic> basic_or_none(dtpack_basic basic, const char* name) {
  if (basic == DTPACK_NO_BASIC) return std::nullopt;
  return enumerator(basic, last_basic, name);
}

/// A few at a time, so that it allocates nothing.
int64_t read(const dt::Iov& iov, int64_t& position, std::span<dtpack_iov_entry> out) {
  std::array<dt::Iov::Entry, 256> buffer;
  std::size_t filled = 0;
  while (true) {
    const std::span room(buffer.data(), std::min(buffer.size(), out.size() - filled));
    const std::span<dt::Iov::Entry> entries = iov.read(position, room);
    for (const auto [offset, length] : entries) out[filled++] = {offset, length};
    if (entries.size() < buffer.size()) return static_cast<int64_t>(filled);
  }
}

}  // namespace

dtpack_error_code dtpack_typemap_entries(const dtpack_type* type, int64_t count, int64_t first,
                                         int64_t capacity, dtpack_typemap_entry* entries,
                                         int64_t* filled) {
  return produce(filled, "filled", [&] {
    require_list(entries, capacity, "entries");
    const dt::Typemap typemap(value_of(type, "type"), count);
    if (first < 0 || first > typemap.size()) refuse_first(first, typemap.size());
    const int64_t size = std::min(capacity, typemap.size() - first);
    for (int64_t i = 0; i < size; ++i) {
      const auto [basic, displacement] = typemap[first + i];
      entries[i] = {number_of(basic), displacement};
    }
    return size;
  });
}

dtpack_error_code dtpack_typemap_to_string(const dtpack_type* type, int64_t count,
                                           int64_t max_entries, char** text) {
  return produce_text(
      text, [&] { return dt::Typemap(value_of(type, "type"), count).to_string(max_entries); });
}

dtpack_error_code dtpack_signature_runs(const dtpack_type* type, int64_t count, int64_t first,
                                        int64_t capacity, dtpack_signature_run* runs,
                                        int64_t* filled) {
  return produce(filled, "filled", [&] {
    require_list(runs, capacity, "runs");
    const dt::Signature signature(value_of(type, "type"), count);
    auto run = signature.begin();
    int64_t skipped = 0;
    for (; skipped < first && run != signature.end(); ++run) ++skipped;
    if (skipped != first) refuse_first(first, skipped);
    int64_t size = 0;
    for (; size < capacity && run != signature.end(); ++run) {
      const auto [basic, elements] = *run;
      runs[size++] = {number_of(basic), elements};
    }
    return size;
  });
}

dtpack_error_code dtpack_signature_hash(const dtpack_type* type, int64_t count, uint64_t* hash) {
  return produce(hash, "hash", [&] { return dt::Signature(value_of(type, "type"), count).hash(); });
}

dtpack_error_code dtpack_signature_to_string(const dtpack_type* type, int64_t count,
                                             int64_t max_runs, char** text) {
  return produce_text(
      text, [&] { return dt::Signature(value_of(type, "type"), count).to_string(max_runs); });
}

dtpack_error_code dtpack_elements_in(const dtpack_type* type, int64_t bytes, int64_t* elements) {
  return produce(elements, "elements",
                 [&] { return dt::elements_in(value_of(type, "type"), bytes); });
}

dtpack_error_code dtpack_match(const dtpack_type* sent, int64_t sent_count,
                               const dtpack_type* received, int64_t received_count,
                               dtpack_match_result* match) {
  return produce(match, "match", [&] {
    const dt::Match found = dt::match(value_of(sent, "sent"), sent_count,
                                      value_of(received, "received"), received_count);
    return dtpack_match_result{found.common_elements, number_of(found.sent),
                               number_of(found.received)};
  });
}

dtpack_error_code dtpack_match_to_string(const dtpack_match_result* match, char** text) {
  return produce_text(text, [&] {
    const auto [common_elements, sent, received] = required(match, "match");
    return dt::Match{common_elements, basic_or_none(sent, "sent"),
                     basic_or_none(received, "received")}
        .to_string();
  });
}

dtpack_error_code dtpack_iov_size(const dtpack_type* type, int64_t count, int64_t* size) {
  return produce(size, "size", [&] { return dt::Iov(value_of(type, "type"), count).size(); });
}

dtpack_error_code dtpack_iov_entries(const dtpack_type* type, int64_t count, int64_t first,
                                     int64_t capacity, dtpack_iov_entry* entries, int64_t* filled) {
  return produce(filled, "filled", [&] {
    const dt::Iov iov(value_of(type, "type"), count);
    if (first < 0 || first > iov.size()) refuse_first(first, iov.size());
    int64_t position = iov.position_of(first);
    return read(iov, position, list_of(entries, capacity, "entries"));
  });
}

dtpack_error_code dtpack_iov_position_of(const dtpack_type* type, int64_t count, int64_t entry,
                                         int64_t* position) {
  return produce(position, "position",
                 [&] { return dt::Iov(value_of(type, "type"), count).position_of(entry); });
}

dtpack_error_code dtpack_iov_read(const dtpack_type* type, int64_t count, int64_t* position,
                                  int64_t capacity, dtpack_iov_entry* entries, int64_t* filled) {
  return produce(filled, "filled", [&] {
    return read(dt::Iov(value_of(type, "type"), count), required(position, "position"),
                list_of(entries, capacity, "entries"));
  });
}

dtpack_error_code dtpack_type_from_iov(int64_t count, const dtpack_iov_entry* entries,
                                       dtpack_basic element, dtpack_type** result) {
  const auto entry_of = [](dtpack_iov_entry entry) {
    return dt::Iov::Entry{entry.offset, entry.length};
  };
  return create(result, [&] {
    return dt::from_iov(converted(entries, count, "entries", entry_of),
                        enumerator(element, last_basic, "element"));
  });
}

dtpack_error_code dtpack_type_slice(const dtpack_type* type, int64_t offset, int64_t length,
                                    dtpack_type** result) {
  return create(result, [&] { return dt::slice(value_of(type, "type"), offset, length); });
}

dtpack_error_code dtpack_type_explain(const dtpack_type* type, int64_t count, char** text) {
  return produce_text(text, [&] { return dt::explain(value_of(type, "type"), count).to_string(); });
}

dtpack_error_code dtpack_view_explain(const dtpack_view* view, char** text) {
  return produce_text(text, [&] { return dt::explain(value_of(view, "view")).to_string(); });
}
