# What comm.hpp needs: in a build with MPI, it includes mpi.h.
add_library(dtpack_comm_headers INTERFACE)
target_link_libraries(dtpack_comm_headers INTERFACE
  dtpack_config $<$<BOOL:${DTPACK_HAS_MPI}>:MPI::MPI_CXX>)

function(dtpack_add_comm_objects name)
  add_library(dtpack_${name}_objects OBJECT ${ARGN})
  target_link_libraries(dtpack_${name}_objects PRIVATE dtpack_internal PUBLIC dtpack_comm_headers)
  target_compile_options(dtpack_${name}_objects PRIVATE ${DTPACK_MPI_LAYER_OPTIONS})
endfunction()

dtpack_add_comm_objects(comm
  collectives/agreement.cpp
  collectives/calls.cpp
  collectives/collective.cpp
  collectives/direct_reduction.cpp
  collectives/host_collectives.cpp
  collectives/movement.cpp
  collectives/partial_results.cpp
  collectives/reductions.cpp
  collectives/route_change.cpp
  collectives/shards.cpp
  collectives/small_reduction.cpp
  comm.cpp
  comm_state.cpp
  message_length.cpp
  operation.cpp
  placement.cpp
  queued_operation.cpp
  schedule/chunk_stager.cpp
  schedule/fragment_stream.cpp
  schedule/peer_data.cpp
  schedule/pipeline.cpp
  schedule/round.cpp
  schedule/schedule.cpp
  shared_memory/link.cpp
  shared_memory/node_peers.cpp
  shared_memory/route.cpp
  shared_memory/segment.cpp
  signature_hash.cpp
  tags.cpp
  view_comparer.cpp
  view_tree.cpp
  views_in_use.cpp
)
get_target_property(sources dtpack_comm_objects SOURCES)
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP comm)
target_sources(dtpack_comm_objects PRIVATE
  exchange/bound_views.cpp
  exchange/exchange.cpp
  exchange/pattern.cpp
  exchange/plan.cpp
  exchange/proposals.cpp
  exchange/region_set.cpp
  exchange/separation.cpp
  links/backend.cpp
  links/channel.cpp
  links/message.cpp
  links/messenger.cpp
  links/transport.cpp
  patterns/bounds.cpp
  patterns/box_regions.cpp
  patterns/box_table.cpp
  patterns/halo.cpp
  patterns/matching.cpp
  patterns/redistribute.cpp
)
set(sources patterns/dispatch.cpp patterns/dispatch_routes.cpp)
target_sources(dtpack_comm_objects PRIVATE ${sources})
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP dispatch)

find_package(Threads REQUIRED)
dtpack_add_library(dtpack_comm
  OBJECTS dtpack_comm_objects BENEATH dtpack PUBLIC dtpack_comm_headers PRIVATE Threads::Threads)
