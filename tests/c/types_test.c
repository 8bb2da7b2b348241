#include <stdlib.h>
#include <string.h>

#include "c/check.h"
#include "c/suites.h"

/// Frees `type`, and says whether it was the one that `text` describes.
static bool take_type(dtpack_type* type, const char* text) {
  char* actual = NULL;
  char* expected = NULL;
  OK(dtpack_type_to_string(type, &actual));
  OK(dtpack_type_to_string(type_of(text), &expected));
  dtpack_type_free(type);
  const bool same_length = strlen(actual) == strlen(expected);
  const bool found = take_text(actual, expected);
  free(expected);
  return same_length && found;
}

static void constructors_agree_with_the_text_form(void) {
  dtpack_type* type = NULL;
  OK(dtpack_type_contiguous(3, INT32, &type));
  CHECK(take_type(type, "contiguous(3,int32)"));
  OK(dtpack_type_vector(3, 2, -4, INT32, &type));
  CHECK(take_type(type, "vector(3,2,-4,int32)"));
  OK(dtpack_type_hvector(3, 2, 20, INT32, &type));
  CHECK(take_type(type, "hvector(3,2,20,int32)"));
  OK(dtpack_type_indexed(2, LIST(1, 2), LIST(7, 3), INT32, &type));
  CHECK(take_type(type, "indexed([1,2],[7,3],int32)"));
  OK(dtpack_type_hindexed(2, LIST(1, 2), LIST(28, 12), INT32, &type));
  CHECK(take_type(type, "hindexed([1,2],[28,12],int32)"));
  OK(dtpack_type_indexed_block(3, 2, LIST(9, 0, 4), INT32, &type));
  CHECK(take_type(type, "indexed_block(2,[9,0,4],int32)"));
  OK(dtpack_type_hindexed_block(3, 2, LIST(36, 0, 16), INT32, &type));
  CHECK(take_type(type, "hindexed_block(2,[36,0,16],int32)"));
  const dtpack_type* members[] = {INT32, dtpack_basic_type(DTPACK_FLOAT64)};
  OK(dtpack_type_structure(2, LIST(1, 2), LIST(0, 8), members, &type));
  CHECK(take_type(type, "struct([1,2],[0,8],[int32,float64])"));
  OK(dtpack_type_subarray(2, LIST(6, 7), LIST(2, 3), LIST(1, 4), DTPACK_ORDER_FORTRAN, INT32,
                          &type));
  CHECK(take_type(type, "subarray([6,7],[2,3],[1,4],fortran,int32)"));
  const dtpack_distribution dealt[] = {DTPACK_DISTRIBUTION_BLOCK, DTPACK_DISTRIBUTION_CYCLIC};
  OK(dtpack_type_darray(6, 4, 2, LIST(8, 9), dealt, LIST(DTPACK_DEFAULT_BLOCK, 2), LIST(2, 3),
                        DTPACK_ORDER_C, INT32, &type));
  CHECK(take_type(type, "darray(6,4,[8,9],[block,cyclic],[default,2],[2,3],c,int32)"));
  OK(dtpack_type_resized(INT32, -4, 12, &type));
  CHECK(take_type(type, "resized(int32,lb=-4,extent=12)"));
  OK(dtpack_type_dup(INT32, &type));
  CHECK(take_type(type, "dup(int32)"));
  OK(dtpack_type_indexed(0, NULL, NULL, INT32, &type));
  CHECK(take_type(type, "indexed([],[],int32)"));
}

static void queries_give_sizes_and_bounds(void) {
  const dtpack_type* type = type_of("resized(vector(3,2,-4,int32),lb=-8,extent=16)");
  int64_t first = 0;
  int64_t second = 0;
  dtpack_basic basic = 0;
  OK(dtpack_type_size(type, &first));
  OK(dtpack_type_elements(type, &second));
  CHECK(first == 24 && second == 6);
  OK(dtpack_type_extent(type, &first, &second));
  CHECK(first == -8 && second == 16);
  OK(dtpack_type_true_extent(type, &first, &second));
  CHECK(first == -32 && second == 40);
  OK(dtpack_type_basic(type, &basic));
  CHECK(basic == DTPACK_INT32);
  OK(dtpack_type_basic(type_of("struct([1,1],[0,8],[int32,float64])"), &basic));
  CHECK(basic == DTPACK_NO_BASIC);
}

static void basic_types_have_names_and_outlive_a_free(void) {
  for (dtpack_basic basic = DTPACK_BOOLEAN; basic <= DTPACK_TWO_DOUBLE; ++basic) {
    dtpack_type_free((dtpack_type*)dtpack_basic_type(basic));
    dtpack_type* parsed = NULL;
    dtpack_basic found = DTPACK_NO_BASIC;
    OK(dtpack_type_parse(dtpack_basic_name(basic), &parsed));
    OK(dtpack_type_basic(parsed, &found));
    CHECK(found == basic);
    dtpack_type_free(parsed);
    OK(dtpack_type_basic(dtpack_basic_type(basic), &found));
    CHECK(found == basic);
  }
  CHECK(dtpack_basic_type(DTPACK_NO_BASIC) == NULL &&
        dtpack_basic_name(DTPACK_TWO_DOUBLE + 1) == NULL);
  CHECK(strcmp(dtpack_op_name(DTPACK_OP_MAXLOC), "maxloc") == 0 && dtpack_op_name(-1) == NULL);
}

static void handles_may_be_freed_in_any_order(void) {
  int32_t data[] = {1, 2, 3, 4, 5, 6};
  int32_t packed[4] = {0};
  dtpack_type* pair = NULL;
  dtpack_type* pairs = NULL;
  dtpack_view* view = NULL;
  OK(dtpack_type_vector(2, 1, 2, INT32, &pair));
  OK(dtpack_type_contiguous(2, pair, &pairs));
  dtpack_type_free(pair);
  OK(dtpack_view_create(data, pairs, 1, NULL, &view));
  dtpack_type_free(pairs);
  OK(dtpack_pack(view, view_of(packed, "int32", 4), NULL, NULL));
  CHECK_INTS(packed, 1, 3, 4, 6);
  dtpack_view_free(view);
  dtpack_type_free(NULL);
  dtpack_view_free(NULL);
  dtpack_batch_free(NULL);
}

static void bad_constructor_arguments_are_named(void) {
  dtpack_type* type = NULL;
  const dtpack_type* members[] = {INT32, NULL};
  const dtpack_distribution dealt[] = {3};
  REFUSED(INVALID_ARGUMENT, "count is -1", dtpack_type_contiguous(-1, INT32, &type));
  REFUSED(OVERFLOW, "overflows", dtpack_type_contiguous(INT64_MAX, INT32, &type));
  REFUSED(SYNTAX, "vectr", dtpack_type_parse("vectr(1,1,1,int32)", &type));
  REFUSED(INVALID_ARGUMENT, "dtpack_type_parse: text is null", dtpack_type_parse(NULL, &type));
  REFUSED(INVALID_ARGUMENT, "dtpack_type_dup: element is null", dtpack_type_dup(NULL, &type));
  REFUSED(INVALID_ARGUMENT, "dtpack_type_dup: result is null", dtpack_type_dup(INT32, NULL));
  REFUSED(INVALID_ARGUMENT, "lengths is null, but its length is 1",
          dtpack_type_indexed(1, NULL, LIST(0), INT32, &type));
  REFUSED(INVALID_ARGUMENT, "displacements has the negative length -2",
          dtpack_type_indexed_block(-2, 1, LIST(0), INT32, &type));
  REFUSED(INVALID_ARGUMENT, "in members[1], the type is null",
          dtpack_type_structure(2, LIST(1, 1), LIST(0, 4), members, &type));
  REFUSED(INVALID_ARGUMENT, "order is 256; it must be from 0 to 1",
          dtpack_type_subarray(1, LIST(1), LIST(1), LIST(0), 256, INT32, &type));
  REFUSED(
      INVALID_ARGUMENT, "in distributions[0], the distribution is 3",
      dtpack_type_darray(1, 0, 1, LIST(4), dealt, LIST(1), LIST(1), DTPACK_ORDER_C, INT32, &type));
  CHECK(type == NULL);

  int64_t bound = 7;
  REFUSED(INVALID_ARGUMENT, "extent is null", dtpack_type_extent(INT32, &bound, NULL));
  REFUSED(INVALID_ARGUMENT, "true_lb is null", dtpack_type_true_extent(INT32, NULL, &bound));
  CHECK(bound == 7);
}

void test_types(void) {
  RUN(constructors_agree_with_the_text_form);
  RUN(queries_give_sizes_and_bounds);
  RUN(basic_types_have_names_and_outlive_a_free);
  RUN(handles_may_be_freed_in_any_order);
  RUN(bad_constructor_arguments_are_named);
}
