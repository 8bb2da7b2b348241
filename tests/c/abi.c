// Compiled programs hold these numbers. An options struct may grow at its end; nothing may change.
#include <dtpack/dtpack.h>

// C99 has no static assertion, but it refuses an array of negative size.
#define ASSERT(condition) extern char abi_has_changed[(condition) ? 1 : -1]
#define SIZE(type, bytes) ASSERT(sizeof(dtpack_##type) == (bytes))
#define FIELD(type, name, offset, bytes) \
  ASSERT(offsetof(dtpack_##type, name) == (offset) && sizeof(((dtpack_##type*)0)->name) == (bytes))

SIZE(allocator, 40);
FIELD(allocator, struct_size, 0, 8);
FIELD(allocator, context, 8, 8);
FIELD(allocator, allocate, 16, 8);
FIELD(allocator, deallocate, 24, 8);
FIELD(allocator, release, 32, 8);

SIZE(view_options, 40);
FIELD(view_options, struct_size, 0, 8);
FIELD(view_options, memory, 8, 4);
FIELD(view_options, read_only, 12, 4);
FIELD(view_options, device, 16, 8);
FIELD(view_options, within, 24, 8);
FIELD(view_options, within_bytes, 32, 8);

SIZE(index_options, 48);
FIELD(index_options, struct_size, 0, 8);
FIELD(index_options, count32, 8, 8);
FIELD(index_options, count64, 16, 8);
FIELD(index_options, status, 24, 8);
FIELD(index_options, skip, 32, 8);
FIELD(index_options, unique, 40, 4);
FIELD(index_options, reserved, 44, 4);

SIZE(executor, 24);
FIELD(executor, struct_size, 0, 8);
FIELD(executor, context, 8, 8);
FIELD(executor, run, 16, 8);

SIZE(move_options, 80);
FIELD(move_options, struct_size, 0, 8);
FIELD(move_options, stream, 8, 8);
FIELD(move_options, window, 16, 8);
FIELD(move_options, wire_type, 24, 8);
FIELD(move_options, op, 32, 4);
FIELD(move_options, convert, 36, 4);
FIELD(move_options, atomic, 40, 4);
FIELD(move_options, checked, 44, 4);
FIELD(move_options, threads, 48, 4);
FIELD(move_options, reserved, 52, 4);
FIELD(move_options, executor, 56, 8);
FIELD(move_options, weights, 64, 8);
FIELD(move_options, disjoint, 72, 4);
FIELD(move_options, reserved2, 76, 4);

SIZE(message_options, 40);
FIELD(message_options, struct_size, 0, 8);
FIELD(message_options, stream, 8, 8);
FIELD(message_options, tag, 16, 4);
FIELD(message_options, route, 20, 4);
FIELD(message_options, checked, 24, 4);
FIELD(message_options, reserved, 28, 4);
FIELD(message_options, partial, 32, 8);

SIZE(exchange_options, 48);
FIELD(exchange_options, struct_size, 0, 8);
FIELD(exchange_options, fields, 8, 4);
FIELD(exchange_options, op, 12, 4);
FIELD(exchange_options, max_scratch_bytes, 16, 8);
FIELD(exchange_options, memory, 24, 4);
FIELD(exchange_options, route, 28, 4);
FIELD(exchange_options, checked, 32, 4);
FIELD(exchange_options, reserved, 36, 4);
FIELD(exchange_options, convert, 40, 4);
FIELD(exchange_options, reserved2, 44, 4);

SIZE(start_options, 16);
FIELD(start_options, struct_size, 0, 8);
FIELD(start_options, stream, 8, 8);

SIZE(box, 32);
FIELD(box, view, 0, 8);
FIELD(box, dimensions, 8, 8);
FIELD(box, origin, 16, 8);
FIELD(box, array, 24, 8);

SIZE(redistribute_options, 48);
FIELD(redistribute_options, struct_size, 0, 8);
FIELD(redistribute_options, period_count, 8, 8);
FIELD(redistribute_options, periods, 16, 8);
FIELD(redistribute_options, max_scratch_bytes, 24, 8);
FIELD(redistribute_options, op, 32, 4);
FIELD(redistribute_options, convert, 36, 4);
FIELD(redistribute_options, checked, 40, 4);
FIELD(redistribute_options, reserved, 44, 4);

SIZE(halo_options, 80);
FIELD(halo_options, struct_size, 0, 8);
FIELD(halo_options, grid_count, 8, 8);
FIELD(halo_options, grid, 16, 8);
FIELD(halo_options, width_count, 24, 8);
FIELD(halo_options, width, 32, 8);
FIELD(halo_options, periodic_count, 40, 8);
FIELD(halo_options, periodic, 48, 8);
FIELD(halo_options, corners, 56, 8);
FIELD(halo_options, max_scratch_bytes, 64, 8);
FIELD(halo_options, checked, 72, 4);
FIELD(halo_options, reserved, 76, 4);

SIZE(byte_range, 16);
FIELD(byte_range, offset, 0, 8);
FIELD(byte_range, length, 8, 8);

SIZE(typemap_entry, 16);
FIELD(typemap_entry, basic, 0, 4);
FIELD(typemap_entry, displacement, 8, 8);

SIZE(signature_run, 16);
FIELD(signature_run, basic, 0, 4);
FIELD(signature_run, count, 8, 8);

SIZE(match_result, 16);
FIELD(match_result, common_elements, 0, 8);
FIELD(match_result, sent, 8, 4);
FIELD(match_result, received, 12, 4);

SIZE(iov_entry, 16);
FIELD(iov_entry, offset, 0, 8);
FIELD(iov_entry, length, 8, 8);

SIZE(status, 16);
FIELD(status, peer, 0, 4);
FIELD(status, tag, 4, 4);
FIELD(status, bytes, 8, 8);

SIZE(message, 24);
FIELD(message, view, 0, 8);
FIELD(message, peer, 8, 4);
FIELD(message, tag, 16, 8);

SIZE(region, 24);
FIELD(region, peer, 0, 4);
FIELD(region, layout, 8, 8);
FIELD(region, offset_bytes, 16, 8);

SIZE(comm_options, 40);
FIELD(comm_options, struct_size, 0, 8);
FIELD(comm_options, cuda_aware, 8, 8);
FIELD(comm_options, agree, 16, 8);
FIELD(comm_options, progress_thread, 24, 4);
FIELD(comm_options, reserved, 28, 4);
FIELD(comm_options, shared_memory, 32, 8);

SIZE(bootstrap, 32);
FIELD(bootstrap, struct_size, 0, 8);
FIELD(bootstrap, context, 8, 8);
FIELD(bootstrap, rank, 16, 4);
FIELD(bootstrap, size, 20, 4);
FIELD(bootstrap, all_gather, 24, 8);

SIZE(wait_options, 24);
FIELD(wait_options, struct_size, 0, 8);
FIELD(wait_options, timeout, 8, 8);
FIELD(wait_options, stream, 16, 8);

SIZE(collective_options, 24);
FIELD(collective_options, struct_size, 0, 8);
FIELD(collective_options, stream, 8, 8);
FIELD(collective_options, checked, 16, 4);
FIELD(collective_options, reserved, 20, 4);

SIZE(reduce_options, 32);
FIELD(reduce_options, struct_size, 0, 8);
FIELD(reduce_options, stream, 8, 8);
FIELD(reduce_options, wire_type, 16, 8);
FIELD(reduce_options, checked, 24, 4);
FIELD(reduce_options, reproducible, 28, 4);

SIZE(dispatch_options, 32);
FIELD(dispatch_options, struct_size, 0, 8);
FIELD(dispatch_options, bins_per_rank, 8, 8);
FIELD(dispatch_options, stream, 16, 8);
FIELD(dispatch_options, checked, 24, 4);
FIELD(dispatch_options, reserved, 28, 4);

SIZE(backward_options, 32);
FIELD(backward_options, struct_size, 0, 8);
FIELD(backward_options, stream, 8, 8);
FIELD(backward_options, weights, 16, 8);
FIELD(backward_options, checked, 24, 4);
FIELD(backward_options, reserved, 28, 4);

SIZE(shards, 16);
FIELD(shards, dimension, 0, 8);
FIELD(shards, sizes, 8, 8);

ASSERT(DTPACK_SUCCESS == 0 && DTPACK_ERROR_UNEXPECTED == -1);
ASSERT(DTPACK_ERROR_TIMEOUT == 17 && DTPACK_ERROR_ABORTED == 18);
ASSERT(DTPACK_NO_BASIC == -1 && DTPACK_BOOLEAN == 0 && DTPACK_TWO_DOUBLE == 39);
ASSERT(DTPACK_OP_REPLACE == 0 && DTPACK_OP_AVG == 14);
ASSERT(DTPACK_DEFAULT_BLOCK == -1 && DTPACK_TO_END == 0x7fffffffffffffff);
