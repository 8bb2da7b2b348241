// It runs on two ranks, in the emulator and over the double of NCCL.
#include <cuda_runtime_api.h>
#include <mpi.h>
#include <nccl.h>
#include <stdio.h>

#include "c/check.h"
#include "c/collective_mistakes.h"

#define OPTIONS(...) DTPACK_OPTIONS(dtpack_comm_options, __VA_ARGS__)

static MPI_Comm world;
static int rank;

// [doc]
static int gather_over_mpi(void* context, const void* own, void* all, size_t bytes) {
  return MPI_Allgather(own, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE, *(MPI_Comm*)context);
}

static dtpack_error_code nccl_over(MPI_Comm ranks, dtpack_comm** result) {
  dtpack_bootstrap bootstrap = {.struct_size = sizeof bootstrap, .context = &ranks};
  bootstrap.all_gather = gather_over_mpi;
  MPI_Comm_rank(ranks, &bootstrap.rank);
  MPI_Comm_size(ranks, &bootstrap.size);
  return dtpack_comm_nccl_from_bootstrap(&bootstrap, NULL, result);
}
// [/doc]

static int fail_to_gather(void* context, const void* own, void* all, size_t bytes) {
  gather_over_mpi(context, own, all, bytes);
  return 42;
}

/// Sums on one stream, and reads the result on another that only the wait has put behind it.
static void check_sum_and_free(dtpack_comm* comm) {
  cudaStream_t summing = NULL;
  cudaStream_t reading = NULL;
  void* data = NULL;
  int32_t values[] = {1 + rank, -1, 10 + rank};
  dtpack_request* request = NULL;
  CHECK(cudaStreamCreateWithFlags(&summing, cudaStreamNonBlocking) == cudaSuccess);
  CHECK(cudaStreamCreateWithFlags(&reading, cudaStreamNonBlocking) == cudaSuccess);
  CHECK(cudaMalloc(&data, sizeof values) == cudaSuccess);
  CHECK(cudaMemcpyAsync(data, values, sizeof values, cudaMemcpyDefault, summing) == cudaSuccess);
  OK(dtpack_iall_reduce(comm, view_of(data, "vector(2,1,2,int32)", 1), DTPACK_OP_SUM,
                        DTPACK_OPTIONS(dtpack_reduce_options, .stream = summing), &request));
  OK(dtpack_request_wait_with(request, DTPACK_OPTIONS(dtpack_wait_options, .stream = reading),
                              NULL));
  CHECK(cudaMemcpyAsync(values, data, sizeof values, cudaMemcpyDefault, reading) == cudaSuccess);
  OK(dtpack_comm_synchronize(comm, reading));
  CHECK_INTS(values, 3, -1, 21);
  dtpack_request_free(request);
  dtpack_comm_free(comm);
  CHECK(cudaFree(data) == cudaSuccess);
  CHECK(cudaStreamDestroy(summing) == cudaSuccess && cudaStreamDestroy(reading) == cudaSuccess);
}

static void a_comm_is_made_from_a_callers_bootstrap(void) {
  dtpack_comm* comm = NULL;
  dtpack_bootstrap bootstrap = {sizeof bootstrap, &world, rank, 2, gather_over_mpi};
  REFUSED(INVALID_ARGUMENT, "result is null", nccl_over(world, rank == 0 ? NULL : &comm));
  REFUSED(MISMATCH, "agree",
          dtpack_comm_nccl_from_bootstrap(&bootstrap, OPTIONS(.agree = &rank), &comm));
  bootstrap.all_gather = fail_to_gather;
  REFUSED(UNEXPECTED, "all_gather returned 42",
          dtpack_comm_nccl_from_bootstrap(&bootstrap, NULL, &comm));
  bootstrap.all_gather = NULL;
  REFUSED(INVALID_ARGUMENT, "all_gather is null",
          dtpack_comm_nccl_from_bootstrap(&bootstrap, NULL, &comm));
  REFUSED(INVALID_ARGUMENT, "bootstrap is null",
          dtpack_comm_nccl_from_bootstrap(NULL, NULL, &comm));
  CHECK(comm == NULL);
  OK(nccl_over(world, &comm));
  check_sum_and_free(comm);
}

static void a_comm_is_made_over_the_ranks_of_another(void) {
  dtpack_comm* over_mpi = NULL;
  dtpack_comm* comm = NULL;
  OK(dtpack_comm_from_mpi(world, NULL, &over_mpi));
  REFUSED(UNSUPPORTED, "reserved",
          dtpack_comm_nccl_with(over_mpi, OPTIONS(.reserved = rank), &comm));
  REFUSED(MISMATCH, "agree", dtpack_comm_nccl_with(over_mpi, OPTIONS(.agree = &rank), &comm));
  OK(dtpack_comm_nccl(over_mpi, &comm));
  dtpack_comm_free(over_mpi);
  check_sum_and_free(comm);
}

static void a_communicator_of_nccls_is_borrowed(void) {
  ncclUniqueId id;
  ncclComm_t borrowed = NULL;
  dtpack_comm* comm = NULL;
  if (rank == 0) CHECK(ncclGetUniqueId(&id) == ncclSuccess);
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, world);
  CHECK(ncclCommInitRank(&borrowed, 2, id, rank) == ncclSuccess);
  REFUSED(UNSUPPORTED, "reserved",
          dtpack_comm_from_nccl_with(borrowed, OPTIONS(.reserved = 1), &comm));
  OK(dtpack_comm_from_nccl_with(borrowed, OPTIONS(.agree = &(int){0}), &comm));
  check_sum_and_free(comm);
  CHECK(ncclCommDestroy(borrowed) == ncclSuccess);
}

static void* allocate_on_gpu(size_t size) {
  void* block = NULL;
  CHECK(cudaMalloc(&block, size) == cudaSuccess);
  return block;
}

static void free_on_gpu(void* block) { CHECK(cudaFree(block) == cudaSuccess); }

static void copy_and_wait(const void* from, void* to, size_t size) {
  CHECK(cudaMemcpy(to, from, size, cudaMemcpyDefault) == cudaSuccess);
  CHECK(cudaDeviceSynchronize() == cudaSuccess);
}

static void random_mistakes_on_a_gpu_give_the_right_result_or_an_error_on_all(void) {
  const struct test_memory on_gpu = {allocate_on_gpu, free_on_gpu, copy_and_wait, true};
  dtpack_comm* comm = NULL;
  OK(dtpack_comm_from_mpi(world, OPTIONS(.cuda_aware = &(int){0}), &comm));
  check_collective_mistakes(comm, &on_gpu, 100);
  dtpack_comm_free(comm);
  OK(nccl_over(world, &comm));
  check_collective_mistakes(comm, &on_gpu, 100);
  dtpack_comm_free(comm);
}

static void one_ranks_mistake_in_making_a_dispatch_fails_all(void) {
  dtpack_comm* comm = NULL;
  dtpack_dispatch* dispatch = NULL;
  const dtpack_view* bins = view_of(NULL, "int32", 0);
  OK(nccl_over(world, &comm));
  REFUSED(INVALID_ARGUMENT, "bins is null",
          dtpack_dispatch_create(comm, rank == 1 ? NULL : bins, NULL, &dispatch));
  OK(dtpack_dispatch_create(comm, bins, NULL, &dispatch));
  dtpack_dispatch_free(dispatch);
  check_sum_and_free(comm);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  world = MPI_COMM_WORLD;
  MPI_Comm_rank(world, &rank);
  RUN(a_comm_is_made_from_a_callers_bootstrap);
  RUN(a_comm_is_made_over_the_ranks_of_another);
  RUN(a_communicator_of_nccls_is_borrowed);
  RUN(one_ranks_mistake_in_making_a_dispatch_fails_all);
  RUN(random_mistakes_on_a_gpu_give_the_right_result_or_an_error_on_all);
  MPI_Finalize();
  if (failed_checks() == 0) printf("rank %d of 2 passed\n", rank);
  return failed_checks() != 0;
}
