#include "c/comm.hpp"

#include "c/bootstrap.hpp"

#include <vector>

namespace dt = dtpack;
using namespace dtpack::c;

namespace {

dt::MessageOptions options_of(const dtpack_message_options* given) {
  const dtpack_message_options options = read_options(given, /*oldest_size=*/32);
  require_unset(options.reserved);
  return {.stream = stream_of(options.stream),
          .tag = options.tag,
          .checked = options.checked != 0,
          .route = route_of(options.route),
          .partial = options.partial == nullptr || *options.partial != 0};
}

dt::Message message_of(const dtpack_message& message) {
  dt::Message result{value_of(message.view, "the view"), message.peer};
  if (message.tag != nullptr) result.tag = *message.tag;
  return result;
}

void pass_on(const dt::Status& status, dtpack_status* wanted) {
  if (wanted != nullptr) *wanted = {status.peer, status.tag, status.bytes};
}

}  // namespace

const int dtpack_any_source = dt::any_source;
const int dtpack_any_tag = dt::any_tag;
const int dtpack_no_peer = dt::no_peer;

dtpack_error_code dtpack_comm_shared_memory(const dtpack_bootstrap* bootstrap,
                                            const dtpack_comm_options* options,
                                            dtpack_comm** result) {
  return create_over(bootstrap, options, result, "Comm::shared_memory", dt::Comm::shared_memory);
}

dtpack_error_code dtpack_comm_split(const dtpack_comm* comm, int color, int key,
                                    dtpack_comm** result) {
  return guarded([&] {
    const dt::Comm& ranks = value_of(comm, "comm");
    check_for_all_ranks(ranks, "split", "dtpack_comm_split", [&] { required(result, "result"); });
    *result = new dtpack_comm{ranks.split(color, key)};
  });
}

dtpack_error_code dtpack_comm_abort(const dtpack_comm* comm) {
  return guarded([&] { value_of(comm, "comm").abort(); });
}

void dtpack_comm_free(dtpack_comm* comm) { delete comm; }

dtpack_error_code dtpack_comm_rank(const dtpack_comm* comm, int* rank) {
  return produce(rank, "rank", [&] { return value_of(comm, "comm").rank(); });
}

dtpack_error_code dtpack_comm_size(const dtpack_comm* comm, int* size) {
  return produce(size, "size", [&] { return value_of(comm, "comm").size(); });
}

dtpack_error_code dtpack_send(const dtpack_comm* comm, const dtpack_view* source, int peer,
                              const dtpack_message_options* options) {
  return guarded(
      [&] { value_of(comm, "comm").send(value_of(source, "source"), peer, options_of(options)); });
}

dtpack_error_code dtpack_recv(const dtpack_comm* comm, const dtpack_view* destination, int peer,
                              const dtpack_message_options* options, dtpack_status* status) {
  return guarded([&] {
    const dt::View& into = value_of(destination, "destination");
    pass_on(value_of(comm, "comm").recv(into, peer, options_of(options)), status);
  });
}

dtpack_error_code dtpack_sendrecv(const dtpack_comm* comm, const dtpack_view* source, int to,
                                  const dtpack_view* destination, int from,
                                  const dtpack_message_options* options, dtpack_status* status) {
  return guarded([&] {
    const dt::View& out = value_of(source, "source");
    const dt::View& into = value_of(destination, "destination");
    pass_on(value_of(comm, "comm").sendrecv(out, to, into, from, options_of(options)), status);
  });
}

dtpack_error_code dtpack_send_list(const dtpack_comm* comm, int64_t count,
                                   const dtpack_view* const* bucket, int peer,
                                   const dtpack_message_options* options) {
  return guarded([&] {
    value_of(comm, "comm").send(views_of(bucket, count, "bucket"), peer, options_of(options));
  });
}

dtpack_error_code dtpack_recv_list(const dtpack_comm* comm, int64_t count,
                                   const dtpack_view* const* bucket, int peer,
                                   const dtpack_message_options* options, dtpack_status* status) {
  return guarded([&] {
    const std::vector<dt::View> into = views_of(bucket, count, "bucket");
    pass_on(value_of(comm, "comm").recv(into, peer, options_of(options)), status);
  });
}

dtpack_error_code dtpack_probe(const dtpack_comm* comm, int peer, int tag, dtpack_status* status) {
  return guarded([&] { pass_on(value_of(comm, "comm").probe(peer, tag), status); });
}

dtpack_error_code dtpack_iprobe(const dtpack_comm* comm, int peer, int tag, int* found,
                                dtpack_status* status) {
  return produce(found, "found", [&] {
    const std::optional<dt::Status> message = value_of(comm, "comm").iprobe(peer, tag);
    if (message) pass_on(*message, status);
    return message.has_value();
  });
}

dtpack_error_code dtpack_isend(const dtpack_comm* comm, const dtpack_view* source, int peer,
                               const dtpack_message_options* options, dtpack_request** result) {
  return create(result, [&] {
    return value_of(comm, "comm").isend(value_of(source, "source"), peer, options_of(options));
  });
}

dtpack_error_code dtpack_irecv(const dtpack_comm* comm, const dtpack_view* destination, int peer,
                               const dtpack_message_options* options, dtpack_request** result) {
  return create(result, [&] {
    const dt::View& into = value_of(destination, "destination");
    return value_of(comm, "comm").irecv(into, peer, options_of(options));
  });
}

dtpack_error_code dtpack_isend_list(const dtpack_comm* comm, int64_t count,
                                    const dtpack_view* const* bucket, int peer,
                                    const dtpack_message_options* options,
                                    dtpack_request** result) {
  return create(result, [&] {
    const std::vector<dt::View> out = views_of(bucket, count, "bucket");
    return value_of(comm, "comm").isend(out, peer, options_of(options));
  });
}

dtpack_error_code dtpack_irecv_list(const dtpack_comm* comm, int64_t count,
                                    const dtpack_view* const* bucket, int peer,
                                    const dtpack_message_options* options,
                                    dtpack_request** result) {
  return create(result, [&] {
    const std::vector<dt::View> into = views_of(bucket, count, "bucket");
    return value_of(comm, "comm").irecv(into, peer, options_of(options));
  });
}

dtpack_error_code dtpack_request_wait(dtpack_request* request, dtpack_status* status) {
  return guarded([&] { pass_on(value_of(request, "request").wait(), status); });
}

dtpack_error_code dtpack_request_wait_with(dtpack_request* request,
                                           const dtpack_wait_options* options,
                                           dtpack_status* status) {
  return guarded(
      [&] { pass_on(value_of(request, "request").wait(wait_options_of(options)), status); });
}

dtpack_error_code dtpack_request_test(dtpack_request* request, int* done, dtpack_status* status) {
  return produce(done, "done", [&] {
    const std::optional<dt::Status> outcome = value_of(request, "request").test();
    if (outcome) pass_on(*outcome, status);
    return outcome.has_value();
  });
}

dtpack_error_code dtpack_request_cancel(dtpack_request* request, int* cancelled) {
  return produce(cancelled, "cancelled", [&] { return value_of(request, "request").cancel(); });
}

void dtpack_request_free(dtpack_request* request) { delete request; }

dtpack_error_code dtpack_group(const dtpack_comm* comm, int64_t send_count,
                               const dtpack_message* sends, int64_t receive_count,
                               const dtpack_message* receives,
                               const dtpack_message_options* options, dtpack_status* statuses) {
  return guarded([&] {
    const std::vector<dt::Status> outcomes =
        value_of(comm, "comm")
            .group(converted(sends, send_count, "sends", message_of),
                   converted(receives, receive_count, "receives", message_of), options_of(options));
    if (statuses == nullptr) return;
    for (std::size_t i = 0; i < outcomes.size(); ++i) pass_on(outcomes[i], &statuses[i]);
  });
}

dtpack_error_code dtpack_comm_synchronize(const dtpack_comm* comm, dtpack_stream stream) {
  return guarded([&] { value_of(comm, "comm").synchronize(stream_of(stream)); });
}

dtpack_error_code dtpack_comm_explain(const dtpack_comm* comm, const dtpack_view* view,
                                      const dtpack_message_options* options, char** text) {
  return produce_text(text, [&] {
    return value_of(comm, "comm").explain(value_of(view, "view"), options_of(options)).to_string();
  });
}
