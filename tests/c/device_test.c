// It runs in the emulator, where a stream does nothing until something waits for it.
#include <cuda_runtime_api.h>

#include "c/check.h"
#include "c/suites.h"

static cudaStream_t stream;

static void* allocate_pinned(size_t bytes) {
  void* block = NULL;
  CHECK(cudaMallocHost(&block, bytes) == cudaSuccess);
  return block;
}

static void free_pinned(void* block) { CHECK(cudaFreeHost(block) == cudaSuccess); }

static int32_t* pinned(const int32_t* values, size_t count) {
  void* const block = allocate_pinned(count * sizeof *values);
  for (size_t i = 0; i < count; ++i) ((int32_t*)block)[i] = values[i];
  return block;
}

static void a_stream_queues_the_move_and_none_runs_it_at_once(void) {
  int32_t* data = pinned((int32_t[]){1, 2, 3, 0, 0}, 5);
  const dtpack_view* source = view_of(data, "vector(2,1,2,int32)", 1);
  const dtpack_view* packed = view_of(data + 3, "int32", 2);
  OK(dtpack_pack(source, packed, DTPACK_OPTIONS(dtpack_move_options, .stream = stream), NULL));
  CHECK_INTS(data + 3, 0, 0);
  CHECK(cudaStreamSynchronize(stream) == cudaSuccess);
  CHECK_INTS(data + 3, 1, 3);
  data[0] = 7;
  OK(dtpack_pack(source, packed, DTPACK_OPTIONS(dtpack_move_options, .stream = NULL), NULL));
  CHECK_INTS(data + 3, 7, 3);
  data[0] = 8;
  OK(dtpack_pack(source, packed, DTPACK_OPTIONS(dtpack_move_options, .stream = cudaStreamLegacy),
                 NULL));
  CHECK_INTS(data + 3, 7, 3);
  CHECK(cudaStreamSynchronize(NULL) == cudaSuccess);
  CHECK_INTS(data + 3, 8, 3);
  CHECK(cudaFreeHost(data) == cudaSuccess);
}

static void a_kernel_reports_a_bad_index(void) {
  int32_t* data = pinned((int32_t[]){10, 11, /*indices*/ 1, 5, /*packed*/ 9, 9, /*status*/ 0}, 7);
  dtpack_view* view = NULL;
  OK(dtpack_view_indexed(view_of(data, "int32", 2), view_of(data + 2, "int32", 2), 0,
                         DTPACK_OPTIONS(dtpack_index_options, .status = data + 6), &view));
  OK(dtpack_pack(view, view_of(data + 4, "int32", 2),
                 DTPACK_OPTIONS(dtpack_move_options, .stream = stream), NULL));
  dtpack_view_free(view);
  CHECK(cudaStreamSynchronize(stream) == cudaSuccess);
  CHECK_INTS(data + 4, 11, 0, 1);
  CHECK(cudaFreeHost(data) == cudaSuccess);
}

static void a_told_device_is_the_one_used(void) {
  void* block = NULL;
  dtpack_view* view = NULL;
  const int absent = dtpack_device_count();
  CHECK(absent > 0 && cudaMalloc(&block, 4) == cudaSuccess);
  OK(dtpack_view_bytes(
      block, 4,
      DTPACK_OPTIONS(dtpack_view_options, .memory = DTPACK_MEMORY_DEVICE, .device = &absent),
      &view));
  REFUSED(CUDA, "cudaSetDevice", dtpack_prepare(view));
  dtpack_view_free(view);
  CHECK(cudaFree(block) == cudaSuccess);
}

int main(void) {
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
  RUN(a_stream_queues_the_move_and_none_runs_it_at_once);
  RUN(a_kernel_reports_a_bad_index);
  RUN(a_told_device_is_the_one_used);
  test_mistakes(allocate_pinned, free_pinned, stream);
  CHECK(cudaStreamDestroy(stream) == cudaSuccess);
  return failed_checks() != 0;
}
