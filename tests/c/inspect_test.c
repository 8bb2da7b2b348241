#include "c/check.h"
#include "c/suites.h"

static const char* const record = "struct([1,2],[0,8],[int32,float64])";

static void typemaps_are_listed_in_pages(void) {
  const dtpack_type* type = type_of(record);
  dtpack_typemap_entry entries[3] = {{0}};
  int64_t filled = -1;
  OK(dtpack_typemap_entries(type, 2, 2, 2, entries, &filled));
  CHECK(filled == 2 && entries[0].basic == DTPACK_FLOAT64 && entries[0].displacement == 16);
  CHECK(entries[1].basic == DTPACK_INT32 && entries[1].displacement == 24);
  CHECK(entries[2].displacement == 0);
  OK(dtpack_typemap_entries(type, 2, 5, 3, entries, &filled));
  CHECK(filled == 1 && entries[0].displacement == 40);
  OK(dtpack_typemap_entries(type, 2, 6, 3, entries, &filled));
  CHECK(filled == 0);
  REFUSED(OUT_OF_RANGE, "first is 7, but there are only 6",
          dtpack_typemap_entries(type, 2, 7, 3, entries, &filled));
  REFUSED(INVALID_ARGUMENT, "entries is null",
          dtpack_typemap_entries(type, 2, 0, 3, NULL, &filled));
  char* text = NULL;
  OK(dtpack_typemap_to_string(type, 2, 32, &text));
  CHECK(take_text(text, "40"));
}

static void signatures_are_listed_hashed_and_printed(void) {
  const dtpack_type* type = type_of(record);
  dtpack_signature_run runs[2];
  int64_t filled = -1;
  OK(dtpack_signature_runs(type, 2, 1, 2, runs, &filled));
  CHECK(filled == 2 && runs[0].basic == DTPACK_FLOAT64 && runs[0].count == 2);
  CHECK(runs[1].basic == DTPACK_INT32 && runs[1].count == 1);
  OK(dtpack_signature_runs(type, 2, 4, 2, runs, &filled));
  CHECK(filled == 0);
  REFUSED(OUT_OF_RANGE, "first is 5, but there are only 4",
          dtpack_signature_runs(type, 2, 5, 2, runs, &filled));
  REFUSED(INVALID_ARGUMENT, "first is -1", dtpack_signature_runs(type, 2, -1, 2, runs, &filled));

  uint64_t hashes[3] = {0};
  OK(dtpack_signature_hash(INT32, 6, &hashes[0]));
  OK(dtpack_signature_hash(type_of("vector(3,1,2,int32)"), 2, &hashes[1]));
  OK(dtpack_signature_hash(INT32, 5, &hashes[2]));
  CHECK(hashes[0] == hashes[1] && hashes[0] != hashes[2]);

  char* text = NULL;
  OK(dtpack_signature_to_string(type, 1000, 32, &text));
  CHECK(take_text(text, "(int32, float64 x 2) x 1000"));
  int64_t elements = 0;
  OK(dtpack_elements_in(type, 25, &elements));
  CHECK(elements == 4);
}

static void a_match_names_the_first_difference(void) {
  dtpack_match_result match;
  OK(dtpack_match(INT32, 2, INT32, 3, &match));
  CHECK(match.common_elements == 2 && match.sent == DTPACK_NO_BASIC &&
        match.received == DTPACK_INT32);
  OK(dtpack_match(type_of(record), 1, INT32, 3, &match));
  CHECK(match.common_elements == 1 && match.sent == DTPACK_FLOAT64 &&
        match.received == DTPACK_INT32);
  char* text = NULL;
  OK(dtpack_match_to_string(&match, &text));
  CHECK(take_text(text, "float64"));
  match.sent = 99;
  REFUSED(INVALID_ARGUMENT, "sent is 99", dtpack_match_to_string(&match, &text));
}

static void iovs_are_listed_by_entry_and_by_byte(void) {
  const dtpack_type* type = type_of("resized(contiguous(2,int32),lb=0,extent=12)");
  dtpack_iov_entry entries[600] = {{0}};
  int64_t number = 0;
  OK(dtpack_iov_size(type, 1000, &number));
  CHECK(number == 1000);
  const int64_t capacities[] = {0, 1, 256, 512, 599};
  for (int c = 0; c < 5; ++c) {
    OK(dtpack_iov_entries(type, 1000, 3, capacities[c], entries, &number));
    CHECK(number == capacities[c] && entries[number].length == 0);
    for (int64_t i = 0; i < number; ++i)
      CHECK(entries[i].offset == 12 * (3 + i) && entries[i].length == 8);
  }
  OK(dtpack_iov_entries(type, 1000, 998, 600, entries, &number));
  CHECK(number == 2);
  REFUSED(OUT_OF_RANGE, "first is 1001", dtpack_iov_entries(type, 1000, 1001, 1, entries, &number));

  int64_t position = 0;
  OK(dtpack_iov_position_of(type, 1000, 2, &position));
  CHECK(position == 16);
  position += 3;
  OK(dtpack_iov_read(type, 1000, &position, 2, entries, &number));
  CHECK(number == 2 && position == 32 && entries[0].offset == 27 && entries[0].length == 5);
}

static void types_come_from_iovs_and_slices(void) {
  int32_t data[] = {1, 2, 3, 4, 5};
  int32_t packed[2] = {0};
  const dtpack_iov_entry entries[] = {{12, 8}, {0, 4}};
  dtpack_type* whole = NULL;
  dtpack_type* part = NULL;
  dtpack_view* view = NULL;
  OK(dtpack_type_from_iov(2, entries, DTPACK_INT32, &whole));
  OK(dtpack_type_slice(whole, 4, 8, &part));
  OK(dtpack_view_create(data, part, 1, NULL, &view));
  OK(dtpack_copy(view, view_of(packed, "int32", 2), NULL));
  CHECK_INTS(packed, 5, 1);
  dtpack_view_free(view);
  dtpack_type_free(part);
  dtpack_type_free(whole);
}

static void explanations_show_the_plan(void) {
  int32_t data[1000];
  char* text = NULL;
  OK(dtpack_type_explain(type_of("resized(int32,lb=0,extent=8)"), 321, &text));
  CHECK(take_text(text, "321"));
  OK(dtpack_view_explain(view_of(data, "vector(123,1,2,int32)", 1), &text));
  CHECK(take_text(text, "123"));
}

void test_inspection(void) {
  RUN(typemaps_are_listed_in_pages);
  RUN(signatures_are_listed_hashed_and_printed);
  RUN(a_match_names_the_first_difference);
  RUN(iovs_are_listed_by_entry_and_by_byte);
  RUN(types_come_from_iovs_and_slices);
  RUN(explanations_show_the_plan);
}
