// The collectives. They take every argument as a handle and convert it themselves, since what
// nanobind refuses on one rank would leave the others waiting.
#include <limits>

#include "python/csrc/communicator.hpp"
#include "python/csrc/package.hpp"
#include "python/csrc/refusal.hpp"
#include "python/csrc/request.hpp"

namespace dtpack::python {
namespace {

using namespace nb::literals;
using nb::handle;

/// A collective's last steps, which run without the GIL.
struct Launch {
  const Comm& comm;
  bool is_async;
  CollectiveOptions options;
};

/// Calls a collective, or its form that does not wait. Both are overloaded, so this is a macro.
#define DTPACK_LAUNCH(launch, collective, ...)                  \
  ((launch).is_async ? (launch).comm.i##collective(__VA_ARGS__) \
                     : ((launch).comm.collective(__VA_ARGS__), Request()))

nb::object refuse(const Communicator& self, const char* name, bool is_async, bool checked,
                  Refusal refusal) {
  if (!is_async) refusal.raise_on_all_ranks(self, name, checked);
  return nb::cast(PendingRequest(self, name, checked, std::move(refusal)));
}

/// `convert` reads the call's own arguments, and gives a function from a Launch to a Request.
template <class Convert>
nb::object run_collective(const Communicator& self, CallArguments& call, handle async_op,
                          handle stream, handle checked, const Convert& convert) {
  std::optional<std::invoke_result_t<Convert>> start;
  const bool is_async = async_op.is(Py_True);
  const bool is_checked = checked.is(Py_True);
  try {
    static_cast<void>(call.to_flag("async_op", async_op));
    static_cast<void>(call.to_flag("checked", checked));
    start.emplace(convert());
    if (call.arrays().empty() && (self.is_nccl() || !stream.is_none()))
      call.use_stream(self.stream_for(stream, nb::none()));
  } catch (const std::exception&) {
    return refuse(self, call.name(), is_async, is_checked, Refusal::of_current_exception());
  }
  const auto post = [&](const Comm& comm) {
    return (*start)(Launch{comm, is_async, {call.stream(), is_checked}});
  };
  if (is_async) return nb::cast(PendingRequest(self, call, PendingRequest::Kind::collective, post));
  self.run(call, [&](const Comm& comm) { static_cast<void>(post(comm)); });
  return nb::none();
}

struct ReductionArguments {
  ReductionArguments(const CallArguments& call, handle op_name, handle wire_dtype,
                     handle is_reproducible)
      : op(to_op(call.name(), op_name, Op::sum)),
        wire_type(to_wire_type(wire_dtype)),
        reproducible(call.to_flag("reproducible", is_reproducible)) {}

  [[nodiscard]] ReduceOptions options(const Launch& launch) const {
    return {launch.options.stream, wire_type, launch.options.checked, reproducible};
  }

  Op op;
  std::optional<Type> wire_type;
  bool reproducible;
};

OneOrMany borrow_bucket(CallArguments& call, handle tensor, BorrowMode mode,
                        const ReductionArguments& reduction) {
  OneOrMany bucket(call, "tensor", tensor, mode);
  call.require_arithmetic(bucket.all(), reduction.op);
  if (reduction.wire_type || bucket.one()) return bucket;
  const Views views = bucket.all();
  for (std::size_t i = 1; i < views.size(); ++i) {
    if (dtypes_match(views[0], views[i])) continue;
    call.raise(PyExc_TypeError, "tensor[0] holds " + dtype_name(views[0]) + " but tensor[" +
                                    std::to_string(i) + "] " + dtype_name(views[i]) +
                                    "; a mixed bucket needs a wire_dtype");
  }
  return bucket;
}

/// The side that is this rank's own part. A list there is most likely meant for the other side.
View borrow_own_part(CallArguments& call, const char* name, handle array, BorrowMode mode) {
  if (is_list(array)) {
    call.raise(PyExc_TypeError, std::string(name) +
                                    " must be one array, not a list; the source comes first and "
                                    "out second, unlike in torch.distributed");
  }
  return call.borrow(name, array, mode);
}

struct ShardNames {
  const char* dim = "dim";
  const char* sizes = "sizes";
};

/// The side of a collective that has a part for each rank: an array and its shards, or a list.
struct Parts {
  Parts(CallArguments& call, const char* name, handle arrays, BorrowMode mode, handle dim,
        handle sizes, ShardNames names = {})
      : views(call, name, arrays, mode),
        shards{call.to_int64(names.dim, dim), call.to_sizes(names.sizes, sizes)} {
    if (views.one()) {
      shards.dimension = dimension_of(*views.one(), shards.dimension);
    } else if (shards.dimension != 0 || !sizes.is_none()) {
      call.raise(PyExc_TypeError, std::string(name) + " is a list with an array for each rank, " +
                                      "so there is nothing for " + names.dim + " and " +
                                      names.sizes + " to cut");
    }
  }

  /// What a rank sends to itself. Null for a list that is too short, which the library refuses.
  [[nodiscard]] const View* own(const Communicator& comm) const {
    const std::size_t index = views.one() ? 0 : static_cast<std::size_t>(comm.unchecked().rank());
    return index < views.all().size() ? &views.all()[index] : nullptr;
  }

  OneOrMany views;
  Shards shards;
};

void require_same_dtype(const CallArguments& call, const View* source, const View* destination) {
  if (source != nullptr && destination != nullptr)
    call.require_same_dtype(*source, *destination, "");
}

/// For the side of `gather` and `scatter` that only the root has. The other ranks' is not read.
std::optional<Parts> borrow_on_root(const Communicator& self, CallArguments& call, int root,
                                    const char* name, handle arrays, BorrowMode mode, handle dim,
                                    handle sizes) {
  if (root != self.unchecked().rank()) return std::nullopt;
  if (arrays.is_none()) call.raise(PyExc_TypeError, std::string(name) + " is None on the root");
  return Parts(call, name, arrays, mode, dim, sizes);
}

/// An empty list has no device, but is no mistake.
const Communicator& for_bucket(const Communicator& comm, handle tensor) {
  return is_list(tensor) && nb::len(tensor) == 0 ? comm : comm.for_collective(tensor);
}

nb::object barrier(const Communicator& comm, handle async_op, handle stream, handle checked) {
  const Communicator& self = comm.for_gpu();
  CallArguments call("barrier", stream, nb::none());
  return run_collective(self, call, async_op, stream, checked, [] {
    return [](const Launch& launch) { return DTPACK_LAUNCH(launch, barrier, launch.options); };
  });
}

nb::object broadcast(const Communicator& comm, handle tensor, handle src, handle async_op,
                     handle stream, handle checked) {
  const Communicator& self = for_bucket(comm, tensor);
  CallArguments call("broadcast", stream, tensor);
  return run_collective(self, call, async_op, stream, checked, [&] {
    const int root = call.to_int("src", src);
    const BorrowMode mode = root == self.unchecked().rank() ? BorrowMode::read : BorrowMode::write;
    return [root, bucket = OneOrMany(call, "tensor", tensor, mode)](const Launch& launch) {
      return bucket.visit([&](const auto& data) {
        return DTPACK_LAUNCH(launch, broadcast, data, root, launch.options);
      });
    };
  });
}

nb::object all_reduce(const Communicator& comm, handle tensor, handle op, handle wire_dtype,
                      handle reproducible, handle async_op, handle stream, handle checked) {
  const Communicator& self = for_bucket(comm, tensor);
  CallArguments call("all_reduce", stream, tensor);
  return run_collective(self, call, async_op, stream, checked, [&] {
    const ReductionArguments reduction(call, op, wire_dtype, reproducible);
    return [reduction, bucket = borrow_bucket(call, tensor, BorrowMode::write, reduction)](
               const Launch& launch) {
      return bucket.visit([&](const auto& data) {
        return DTPACK_LAUNCH(launch, all_reduce, data, reduction.op, reduction.options(launch));
      });
    };
  });
}

nb::object reduce(const Communicator& comm, handle tensor, handle dst, handle op, handle wire_dtype,
                  handle reproducible, handle async_op, handle stream, handle checked) {
  const Communicator& self = for_bucket(comm, tensor);
  CallArguments call("reduce", stream, tensor);
  return run_collective(self, call, async_op, stream, checked, [&] {
    const int root = call.to_int("dst", dst);
    const ReductionArguments reduction(call, op, wire_dtype, reproducible);
    const BorrowMode mode = root == self.unchecked().rank() ? BorrowMode::write : BorrowMode::read;
    return [root, reduction,
            bucket = borrow_bucket(call, tensor, mode, reduction)](const Launch& launch) {
      return bucket.visit([&](const auto& data) {
        return DTPACK_LAUNCH(launch, reduce, data, root, reduction.op, reduction.options(launch));
      });
    };
  });
}

nb::object reduce_scatter(const Communicator& comm, handle tensor, handle out, handle op,
                          handle dim, handle sizes, handle wire_dtype, handle reproducible,
                          handle async_op, handle stream, handle checked) {
  const Communicator& self = comm.for_collective(tensor, out);
  CallArguments call("reduce_scatter", stream, out, tensor);
  return run_collective(self, call, async_op, stream, checked, [&] {
    const ReductionArguments reduction(call, op, wire_dtype, reproducible);
    Parts terms(call, "tensor", tensor, BorrowMode::read, dim, sizes);
    const View result = borrow_own_part(call, "out", out, BorrowMode::write);
    require_same_dtype(call, terms.own(self), &result);
    call.require_arithmetic(terms.views.all(), reduction.op);
    return [reduction, terms = std::move(terms), result](const Launch& launch) {
      const ReduceOptions options = reduction.options(launch);
      if (const std::optional<View>& whole = terms.views.one())
        return DTPACK_LAUNCH(launch, reduce_scatter, *whole, result, reduction.op, terms.shards,
                             options);
      return DTPACK_LAUNCH(launch, reduce_scatter, terms.views.all(), result, reduction.op,
                           options);
    };
  });
}

nb::object all_gather(const Communicator& comm, handle tensor, handle out, handle dim, handle sizes,
                      handle async_op, handle stream, handle checked) {
  const Communicator& self = comm.for_collective(tensor, out);
  CallArguments call("all_gather", stream, out, tensor);
  return run_collective(self, call, async_op, stream, checked, [&] {
    const View own = borrow_own_part(call, "tensor", tensor, BorrowMode::read);
    Parts all(call, "out", out, BorrowMode::write, dim, sizes);
    require_same_dtype(call, &own, all.own(self));
    return [own, all = std::move(all)](const Launch& launch) {
      if (const std::optional<View>& whole = all.views.one())
        return DTPACK_LAUNCH(launch, all_gather, own, *whole, all.shards, launch.options);
      return DTPACK_LAUNCH(launch, all_gather, own, all.views.all(), launch.options);
    };
  });
}

nb::object gather(const Communicator& comm, handle tensor, handle out, handle dst, handle dim,
                  handle sizes, handle async_op, handle stream, handle checked) {
  const Communicator& self = comm.for_collective(tensor);
  CallArguments call("gather", stream, out, tensor);
  return run_collective(self, call, async_op, stream, checked, [&] {
    const int root = call.to_int("dst", dst);
    const View own = borrow_own_part(call, "tensor", tensor, BorrowMode::read);
    auto all = borrow_on_root(self, call, root, "out", out, BorrowMode::write, dim, sizes);
    if (all) require_same_dtype(call, &own, all->own(self));
    return [root, own, all = std::move(all)](const Launch& launch) {
      if (!all) return DTPACK_LAUNCH(launch, gather, own, Views(), root, launch.options);
      if (const std::optional<View>& whole = all->views.one())
        return DTPACK_LAUNCH(launch, gather, own, *whole, root, all->shards, launch.options);
      return DTPACK_LAUNCH(launch, gather, own, all->views.all(), root, launch.options);
    };
  });
}

nb::object scatter(const Communicator& comm, handle tensor, handle out, handle src, handle dim,
                   handle sizes, handle async_op, handle stream, handle checked) {
  const Communicator& self = comm.for_collective(out);
  CallArguments call("scatter", stream, out, tensor);
  return run_collective(self, call, async_op, stream, checked, [&] {
    const int root = call.to_int("src", src);
    auto all = borrow_on_root(self, call, root, "tensor", tensor, BorrowMode::read, dim, sizes);
    const View own = borrow_own_part(call, "out", out, BorrowMode::write);
    if (all) require_same_dtype(call, all->own(self), &own);
    return [root, own, all = std::move(all)](const Launch& launch) {
      if (!all) return DTPACK_LAUNCH(launch, scatter, Views(), own, root, launch.options);
      if (const std::optional<View>& whole = all->views.one())
        return DTPACK_LAUNCH(launch, scatter, *whole, own, root, all->shards, launch.options);
      return DTPACK_LAUNCH(launch, scatter, all->views.all(), own, root, launch.options);
    };
  });
}

nb::object all_to_all(const Communicator& comm, handle tensor, handle out, handle split_dim,
                      handle concat_dim, handle input_split_sizes, handle output_split_sizes,
                      handle async_op, handle stream, handle checked) {
  const Communicator& self = comm.for_collective(tensor, out);
  CallArguments call("all_to_all", stream, out, tensor);
  return run_collective(self, call, async_op, stream, checked, [&] {
    Parts sent(call, "tensor", tensor, BorrowMode::read, split_dim, input_split_sizes,
               {"split_dim", "input_split_sizes"});
    Parts received(call, "out", out, BorrowMode::write, concat_dim, output_split_sizes,
                   {"concat_dim", "output_split_sizes"});
    if (is_list(tensor) != is_list(out))
      call.raise(PyExc_TypeError, "tensor and out must both be lists, or neither");
    require_same_dtype(call, sent.own(self), received.own(self));
    return [sent = std::move(sent), received = std::move(received)](const Launch& launch) {
      const std::optional<View>& source = sent.views.one();
      const std::optional<View>& destination = received.views.one();
      if (source && destination) {
        return DTPACK_LAUNCH(launch, all_to_all, *source, *destination, sent.shards,
                             received.shards, launch.options);
      }
      return DTPACK_LAUNCH(launch, all_to_all, sent.views.all(), received.views.all(),
                           launch.options);
    };
  });
}

#undef DTPACK_LAUNCH

nb::object split(const Communicator& self, handle color, handle key) {
  // The ranks that want no Comm make one of their own, and drop it.
  constexpr int no_color = std::numeric_limits<int>::max();
  CallArguments call("split", nb::none(), nb::none());
  int part = no_color;
  int order = 0;
  try {
    order = call.to_int("key", key);
    if (!color.is_none()) {
      part = call.to_int("color", color);
      if (part < 0 || part == no_color) {
        call.raise(PyExc_ValueError, "color is " + std::to_string(part) +
                                         ", but must be None or from 0 to 2**31 - 2");
      }
    }
  } catch (const std::exception&) {
    Refusal::of_current_exception().raise_on_all_ranks(self, "split", true);
  }
  std::optional<Comm> made;
  self.start(call, [&](const Comm& comm) {
    Comm own_part = comm.split(part, order);
    if (part != no_color) made = std::move(own_part);
  });
  const nb::object on_gpu =
      &self.for_gpu() != &self ? split(self.for_gpu(), color, key) : nb::none();
  if (!made) return nb::none();
  Communicator result(std::move(*made), nb::none());
  if (!on_gpu.is_none()) result.add_nccl(on_gpu);
  return nb::cast(std::move(result));
}

/// Binds a collective, and then an overload that refuses whatever does not fit its signature.
template <class Function, class... Annotations>
void bind_collective(nb::class_<Communicator>& comm, const char* name, Function function,
                     const Annotations&... annotations) {
  comm.def(name, function, annotations...);
  comm.def(
      name,
      [name](const Communicator& self, const nb::args& args, const nb::kwargs& kwargs) {
        const auto is_set = [&](const char* flag) {
          return kwargs.get(flag, nb::none()).is(Py_True);
        };
        const bool is_split = std::string_view(name) == "split";
        return refuse(
            is_split ? self : self.for_collective(args, kwargs), name,
            !is_split && is_set("async_op"), is_split || is_set("checked"),
            Refusal::of_signature(name, nb::type<Communicator>().attr(name), args, kwargs));
      },
      "Raises TypeError, and makes the other ranks raise too.");
}

}  // namespace

void bind_collectives(nb::class_<Communicator>& comm) {
  const auto tensor = "tensor"_a.none();
  const auto out = "out"_a.none();
  const auto src = "src"_a.none();
  const auto dst = "dst"_a.none();
  const auto op = "op"_a.none() = "sum";
  const auto dim = "dim"_a.none() = 0;
  const auto sizes = "sizes"_a = nb::none();
  const auto wire_dtype = "wire_dtype"_a = nb::none();
  const auto reproducible = "reproducible"_a.none() = false;
  const auto async_op = "async_op"_a.none() = false;
  const auto stream = "stream"_a = nb::none();
  const auto checked = "checked"_a.none() = false;
  const nb::kw_only keywords;

  bind_collective(comm, "barrier", &barrier, keywords, async_op, stream, checked,
                  "Waits until all ranks have called it.");
  bind_collective(comm, "broadcast", &broadcast, tensor, src, keywords, async_op, stream, checked,
                  "Gives every rank the elements of rank `src`. A list is one bucket.");
  bind_collective(comm, "all_reduce", &all_reduce, tensor, op, keywords, wire_dtype, reproducible,
                  async_op, stream, checked,
                  "Combines a tensor, or a list of them as one bucket, across the ranks in place.");
  bind_collective(
      comm, "reduce", &reduce, tensor, dst, op, keywords, wire_dtype, reproducible, async_op,
      stream, checked,
      "Like all_reduce, but only rank `dst` gets the result. The others' tensors stay.");
  bind_collective(comm, "reduce_scatter", &reduce_scatter, tensor, out, op, dim, sizes, keywords,
                  wire_dtype, reproducible, async_op, stream, checked,
                  "Combines the tensors, and gives each rank its shard of the result along `dim`.");
  bind_collective(comm, "all_gather", &all_gather, tensor, out, dim, sizes, keywords, async_op,
                  stream, checked,
                  "Puts each rank's tensor into its shard of every `out` along `dim`.");
  bind_collective(comm, "gather", &gather, tensor, out, dst, dim, sizes, keywords, async_op, stream,
                  checked, "Like all_gather, but only on rank `dst`. Elsewhere `out` may be None.");
  bind_collective(comm, "scatter", &scatter, tensor, out, src, dim, sizes, keywords, async_op,
                  stream, checked,
                  "Gives each rank its shard of the tensor of `src`. Elsewhere that may be None.");
  bind_collective(comm, "all_to_all", &all_to_all, tensor, out, keywords, "split_dim"_a.none() = 0,
                  "concat_dim"_a.none() = 0, "input_split_sizes"_a = nb::none(),
                  "output_split_sizes"_a = nb::none(), async_op, stream, checked,
                  "Sends shard r along `split_dim` to rank r, and receives shard r along "
                  "`concat_dim`. `out` may be `tensor`.");
  bind_collective(comm, "split", &split, "color"_a.none(), "key"_a.none() = 0,
                  "A new Comm of the ranks with the same color, in the order of their keys. "
                  "The color None gives None.");
}

}  // namespace dtpack::python
