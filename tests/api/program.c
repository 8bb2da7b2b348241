// A program of the first release. It is never edited to follow a change: if it fails to compile or
// to pass, that change breaks users' programs too.
#include <dtpack/dtpack.h>
#include <string.h>

#include "check.h"

#if DTPACK_WITH_MPI
#include <dtpack/c/mpi.h>
#endif

#define INT32 dtpack_basic_type(DTPACK_INT32)
#define LIST(...) ((const int64_t[]){__VA_ARGS__})
#define HOLDS(array, ...) (memcmp(array, (const int32_t[]){__VA_ARGS__}, sizeof(array)) == 0)

static dtpack_type* column;

static dtpack_view* view_of(void* data, const dtpack_type* type, int64_t count) {
  dtpack_view* view = NULL;
  OK(dtpack_view_create(data, type, count, NULL, &view));
  return view;
}

/// Whether the constructor that has just run made what `expected` spells. It frees the type.
static int made(dtpack_error_code code, dtpack_type** type, const char* expected) {
  char* text = NULL;
  OK(code);
  OK(dtpack_type_to_string(*type, &text));
  const int is_same = strcmp(text, expected) == 0;
  free(text);
  dtpack_type_free(*type);
  return is_same;
}

static void types(void) {
  dtpack_type* t = NULL;
  const dtpack_type* members[] = {INT32};
  const dtpack_distribution cyclic = DTPACK_DISTRIBUTION_CYCLIC;
  CHECK(made(dtpack_type_contiguous(2, INT32, &t), &t, "contiguous(2,int32)"));
  CHECK(made(dtpack_type_hvector(2, 1, 12, INT32, &t), &t, "hvector(2,1,12,int32)"));
  CHECK(made(dtpack_type_indexed(1, LIST(2), LIST(3), INT32, &t), &t, "indexed([2],[3],int32)"));
  CHECK(made(dtpack_type_hindexed(1, LIST(2), LIST(8), INT32, &t), &t, "hindexed([2],[8],int32)"));
  CHECK(
      made(dtpack_type_indexed_block(1, 2, LIST(3), INT32, &t), &t, "indexed_block(2,[3],int32)"));
  CHECK(made(dtpack_type_hindexed_block(1, 2, LIST(8), INT32, &t), &t,
             "hindexed_block(2,[8],int32)"));
  CHECK(
      made(dtpack_type_structure(1, LIST(2), LIST(8), members, &t), &t, "struct([2],[8],[int32])"));
  CHECK(made(dtpack_type_subarray(1, LIST(4), LIST(2), LIST(1), DTPACK_ORDER_FORTRAN, INT32, &t),
             &t, "subarray([4],[2],[1],Fortran,int32)"));
  CHECK(made(dtpack_type_darray(2, 1, 1, LIST(6), &cyclic, LIST(DTPACK_DEFAULT_BLOCK), LIST(2),
                                DTPACK_ORDER_C, INT32, &t),
             &t, "darray(2,1,[6],[cyclic],[default],[2],C,int32)"));
  CHECK(made(dtpack_type_resized(INT32, -4, 12, &t), &t, "resized(int32, lb=-4, extent=12)"));
  CHECK(made(dtpack_type_dup(INT32, &t), &t, "dup(int32)"));
  CHECK(made(dtpack_type_parse("MPI_DOUBLE", &t), &t, dtpack_basic_name(DTPACK_FLOAT64)));
  CHECK(dtpack_type_parse("vector(", &t) == DTPACK_ERROR_SYNTAX && *dtpack_last_error() != '\0');

  int64_t size, elements, lb, extent, true_lb, true_extent;
  dtpack_basic basic;
  OK(dtpack_type_size(column, &size));
  OK(dtpack_type_elements(column, &elements));
  OK(dtpack_type_extent(column, &lb, &extent));
  OK(dtpack_type_true_extent(column, &true_lb, &true_extent));
  OK(dtpack_type_basic(column, &basic));
  CHECK(size == 12 && elements == 3 && lb == 0 && extent == 20);
  CHECK(true_lb == 0 && true_extent == 20 && basic == DTPACK_INT32);
}

static void inspection(void) {
  int64_t number = 0;
  dtpack_typemap_entry entry;
  OK(dtpack_typemap_entries(column, 1, 2, 1, &entry, &number));
  CHECK(number == 1 && entry.basic == DTPACK_INT32 && entry.displacement == 16);
  dtpack_signature_run run;
  OK(dtpack_signature_runs(column, 2, 0, 1, &run, &number));
  CHECK(run.basic == DTPACK_INT32 && run.count == 6);
  dtpack_match_result match;
  OK(dtpack_match(column, 1, INT32, 4, &match));
  CHECK(match.common_elements == 3 && match.sent == DTPACK_NO_BASIC &&
        match.received == DTPACK_INT32);
  OK(dtpack_elements_in(column, 9, &number));
  CHECK(number == 2);

  dtpack_iov_entry blocks[3];
  OK(dtpack_iov_size(column, 1, &number));
  OK(dtpack_iov_entries(column, 1, 0, number, blocks, &number));
  CHECK(number == 3 && blocks[2].offset == 16 && blocks[2].length == 4);
  dtpack_type *rebuilt = NULL, *piece = NULL;
  OK(dtpack_type_from_iov(3, blocks, DTPACK_INT32, &rebuilt));
  OK(dtpack_type_slice(rebuilt, 4, 8, &piece));
  int64_t position = 0;
  OK(dtpack_iov_position_of(piece, 1, 1, &position));
  OK(dtpack_iov_read(piece, 1, &position, 3, blocks, &number));
  CHECK(number == 1 && blocks[0].offset == 16 && position == 8);
  dtpack_type_free(piece);
  dtpack_type_free(rebuilt);

  char* text = NULL;
  OK(dtpack_type_explain(column, 1, &text));
  CHECK(*text != '\0');
  free(text);
}

static void run_in_turn(void* context, int parts, void (*part)(void*, int), void* task) {
  (void)context;
  for (int index = 0; index < parts; ++index) part(task, index);
}

static void moves(void) {
  int32_t data[] = {0, 1, 2, 3, 4, 5}, buffer[6] = {0}, indices[] = {2, 0, 1}, status = 0;
  dtpack_view *even = view_of(data, column, 1), *order = view_of(indices, INT32, 3);
  dtpack_view *odd = NULL, *packed = NULL, *picked = NULL;
  OK(dtpack_view_tensor(
      data + 1, INT32, 1, LIST(3), LIST(2),
      DTPACK_OPTIONS(dtpack_view_options, .memory = DTPACK_MEMORY_HOST, .read_only = 0,
                     .device = NULL, .within = data, .within_bytes = sizeof data),
      &odd));
  OK(dtpack_view_bytes(buffer, sizeof buffer, NULL, &packed));
  OK(dtpack_view_indexed(odd, order, 0,
                         DTPACK_OPTIONS(dtpack_index_options, .count32 = &(int32_t){3},
                                        .count64 = NULL, .status = &status),
                         &picked));

  int64_t bytes = 0;
  OK(dtpack_prepare(picked));
  OK(dtpack_pack(picked, packed, NULL, &bytes));
  CHECK(bytes == 12 && HOLDS(buffer, 5, 1, 3, 0, 0, 0));
  OK(dtpack_unpack(
      packed, even,
      DTPACK_OPTIONS(dtpack_move_options, .stream = NULL, .op = DTPACK_OP_SUM,
                     .window = &(dtpack_byte_range){.offset = 4, .length = DTPACK_TO_END},
                     .wire_type = NULL),
      NULL));
  OK(dtpack_accumulate(even, odd, DTPACK_OP_MAX, DTPACK_OPTIONS(dtpack_move_options, .atomic = 1)));
  CHECK(HOLDS(data, 0, 1, 7, 7, 5, 5));
  OK(dtpack_copy(odd, even,
                 DTPACK_OPTIONS(dtpack_move_options, .convert = 0, .checked = 1, .threads = 2,
                                .executor = DTPACK_OPTIONS(dtpack_executor, .context = NULL,
                                                           .run = run_in_turn))));

  const dtpack_view* both[] = {even, odd};
  dtpack_batch* batch = NULL;
  OK(dtpack_batch_create(2, both, &batch));
  OK(dtpack_pack_list(2, both, packed, NULL, NULL));
  CHECK(HOLDS(buffer, 1, 7, 5, 1, 7, 5));
  int32_t other[6] = {0};
  OK(dtpack_unpack_batch(packed, batch, (void*[]){other, other + 1}, NULL, NULL));
  CHECK(HOLDS(other, 1, 1, 7, 7, 5, 5));

  dtpack_batch_free(batch);
  dtpack_view* views[] = {even, odd, order, packed, picked};
  for (int i = 0; i < 5; ++i) dtpack_view_free(views[i]);
}

#if DTPACK_WITH_MPI
static void messages(const dtpack_comm* comm, int rank, int peer) {
  int32_t mine[] = {rank, -1, 10 + rank, -1, 20 + rank}, got[3] = {0};
  dtpack_view *source = view_of(mine, column, 1), *destination = view_of(got, INT32, 3);
  dtpack_request* request = NULL;
  dtpack_status status;
  OK(dtpack_irecv(comm, destination, dtpack_any_source,
                  DTPACK_OPTIONS(dtpack_message_options, .tag = dtpack_any_tag), &request));
  OK(dtpack_send(comm, source, peer,
                 DTPACK_OPTIONS(dtpack_message_options, .stream = NULL, .tag = 7,
                                .route = DTPACK_ROUTE_PACKED, .checked = 1)));
  OK(dtpack_request_wait(request, &status));
  dtpack_request_free(request);
  CHECK(status.peer == peer && status.tag == 7 && status.bytes == 12);
  CHECK(HOLDS(got, peer, 10 + peer, 20 + peer));

  OK(dtpack_isend(comm, destination, peer, NULL, &request));
  OK(dtpack_recv(comm, source, peer, NULL, NULL));
  for (int done = 0; !done;) OK(dtpack_request_test(request, &done, NULL));
  dtpack_request_free(request);
  OK(dtpack_sendrecv(comm, source, peer, source, peer, NULL, NULL));
  CHECK(HOLDS(mine, peer, -1, 10 + peer, -1, 20 + peer));

  const dtpack_message send = {.view = source, .peer = peer, .tag = NULL};
  const dtpack_message receives[] = {{destination, peer, NULL}};
  OK(dtpack_group(comm, 1, &send, 1, receives, NULL, &status));
  CHECK(HOLDS(got, rank, 10 + rank, 20 + rank));
  dtpack_view_free(source);
  dtpack_view_free(destination);
}

static void exchanges(const dtpack_comm* comm, int rank, int peer) {
  int32_t field[] = {rank, 0, 10 + rank, 0, 20 + rank, 0};
  const dtpack_region send = {peer, column, 0};
  const dtpack_region receive = {.peer = peer, .layout = column, .offset_bytes = 4};
  dtpack_exchange *halo = NULL, *fold = NULL;
  OK(dtpack_exchange_create(
      comm, 1, &send, 1, &receive,
      DTPACK_OPTIONS(dtpack_exchange_options, .fields = 1, .op = DTPACK_OP_REPLACE,
                     .max_scratch_bytes = 1 << 20, .memory = DTPACK_MEMORY_HOST,
                     .route = DTPACK_ROUTE_AUTOMATIC, .checked = 1),
      &halo));
  OK(dtpack_exchange_reversed(halo, DTPACK_OP_SUM, &fold));
  OK(dtpack_exchange_start(halo, 1, NULL, (void*[]){field},
                           DTPACK_OPTIONS(dtpack_start_options, .stream = NULL)));
  OK(dtpack_exchange_wait(halo));
  OK(dtpack_exchange_start(fold, 1, (const void*[]){field}, (void*[]){field}, NULL));
  for (int done = 0; !done;) OK(dtpack_exchange_test(fold, &done));
  CHECK(HOLDS(field, 2 * rank, peer, 20 + 2 * rank, 10 + peer, 40 + 2 * rank, 20 + peer));
  dtpack_exchange_free(fold);
  dtpack_exchange_free(halo);
}

static void on_two_ranks(void) {
  MPI_Init(NULL, NULL);
  int cuda_aware, rank, size;
  dtpack_comm* comm = NULL;
  OK(dtpack_mpi_is_cuda_aware(&cuda_aware));
  OK(dtpack_comm_from_mpi(MPI_COMM_WORLD,
                          DTPACK_OPTIONS(dtpack_comm_options, .cuda_aware = &cuda_aware), &comm));
  OK(dtpack_comm_rank(comm, &rank));
  OK(dtpack_comm_size(comm, &size));
  CHECK(size == 2);
  messages(comm, rank, 1 - rank);
  exchanges(comm, rank, 1 - rank);
  dtpack_comm_free(comm);

  MPI_Datatype datatype;
  dtpack_type* imported = NULL;
  OK(dtpack_type_to_mpi(INT32, &datatype));
  MPI_Type_size(datatype, &size);
  MPI_Type_free(&datatype);
  CHECK(size == 4 && made(dtpack_type_from_mpi(MPI_FLOAT, &imported), &imported, "float32"));
  printf("rank %d of 2 passed\n", rank);
  MPI_Finalize();
}
#endif

int main(void) {
  CHECK(*dtpack_version() != '\0' && dtpack_device_count() >= 0);
  OK(dtpack_set_allocator(NULL));
  OK(dtpack_type_vector(3, 1, 2, INT32, &column));
  types();
  inspection();
  moves();
#if DTPACK_WITH_MPI
  on_two_ranks();
#endif
  dtpack_type_free(column);
  OK(dtpack_release_cached_memory());
  return 0;
}
