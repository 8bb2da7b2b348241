import gc
import threading
import weakref

import numpy as np
import pytest
import torch
from mpi4py import MPI
from support.memory import PARENT_SHAPE, check_memory_is_flat, slices_of
from support.pairs import pair
from support.views import dense

import dtpack


def test_send_from(comm, framework, source_kind, dtype):
    x, models = pair(comm, framework, source_kind, dtype)
    if comm.rank == 0:
        comm.send(x.view, dst=1)
    else:
        comm.recv(x.view, src=0)
        x.model[...] = models[0]
    x.check()


def test_non_blocking_into(comm, framework, kind, dtype):
    x, models = pair(comm, framework, kind, dtype, kind_on=1)
    request = comm.isend(x.view, dst=1) if comm.rank == 0 else comm.irecv(x.view, src=0)
    while (status := request.test()) is None:
        pass
    assert request.wait().bytes == status.bytes
    x.model[...] = models[0]
    x.check()


def test_sendrecv_in_place(comm, peer, framework, kind, dtype):
    x, models = pair(comm, framework, kind, dtype)
    comm.sendrecv(x.view, peer, x.view, peer)
    x.model[...] = models[peer]
    x.check()


@pytest.mark.parametrize("route", ["automatic", "packed", "datatype"])
def test_a_short_message_from_any_rank(comm, route):
    y = np.zeros((4, 2), "int32")
    if comm.rank == 0:
        comm.send(np.arange(1, 7, dtype="int32")[::2], 1, tag=7, route=route)
        return
    status = comm.recv(y[:, 1], tag=dtpack.any_tag, route=route, partial=True)
    assert (status.peer, status.tag, status.bytes) == (0, 7, 12)
    assert y.tolist() == [[0, 1], [0, 3], [0, 5], [0, 0]]


RECEIVES = {
    "recv": lambda comm, y, **options: comm.recv(y, 0, **options),
    "irecv": lambda comm, y, **options: comm.irecv(y, 0, **options).wait(),
    "sendrecv": lambda comm, y, **options: comm.sendrecv(y, dtpack.no_peer, y, 0, **options),
    "group": lambda comm, y, **options: comm.group([], [(y, 0)], **options)[0],
}


@pytest.mark.parametrize("call", RECEIVES)
def test_a_message_must_fill_its_destination(comm, framework, call):
    cache, sent = dense(framework, (2, 4, 8)), dense(framework, (2, 2, 8), seed=5)
    if comm.rank == 0:
        for _ in range(2):
            comm.send(sent.view, 1)
        return
    pages = dtpack.indexed(cache.view, framework.put([0, 1, 3]), dim=1)
    with pytest.raises(ValueError, match=r"128 bytes.* 192.*partial"):
        RECEIVES[call](comm, pages)
    cache.check()
    assert RECEIVES[call](comm, cache.view[0:2], partial=True).bytes == 128
    cache.model[0] = sent.model.reshape(4, 8)
    cache.check()


@pytest.mark.parametrize("call", RECEIVES)
def test_a_partial_message_ends_between_elements(comm, framework, call):
    if comm.rank == 0:
        for _ in range(2):
            comm.send(np.ones(3, "float32"), 1)
        return
    with pytest.raises(ValueError, match="inside an element of float64"):
        RECEIVES[call](comm, framework.put(np.zeros(2)), partial=True)
    assert RECEIVES[call](comm, framework.put(np.zeros(16, "uint8")), partial=True).bytes == 12


@pytest.mark.parametrize("blocks", [True, False])
def test_a_list_is_one_message_of_any_dtypes(comm, framework, blocks):
    def cache(seed):
        return [
            dense(framework, (2, 6, 3), dtype, seed) for dtype in ("bfloat16", "uint8", "int64")
        ]

    mine, pages = cache(comm.rank), [[4, 1], [0, 5]]
    bucket = [dtpack.indexed(layer.view, framework.put(pages[comm.rank]), dim=1) for layer in mine]
    if comm.rank == 0:
        comm.send(bucket, 1) if blocks else comm.isend(bucket, 1).wait()
        return
    status = comm.recv(bucket, 0) if blocks else comm.irecv(bucket, 0).wait()
    assert status.bytes == 12 * (2 + 1 + 8)
    for layer, theirs in zip(mine, cache(0), strict=True):
        layer.model[:, pages[1]] = theirs.model[:, pages[0]]
        layer.check()


def test_probe_gives_the_size_and_leaves_the_message(comm, peer):
    assert comm.iprobe(tag=dtpack.any_tag) is None
    MPI.COMM_WORLD.Barrier()
    request = comm.isend(np.arange(20.0)[:: comm.rank + 1], peer, tag=4)
    status = comm.probe(tag=4)
    assert (status.peer, status.tag, status.bytes) == (peer, 4, 160 // (peer + 1))
    assert comm.iprobe(peer) is None
    y = np.zeros(comm.iprobe(peer, 4).bytes // 8)
    comm.recv(y, peer, 4)
    request.wait()
    np.testing.assert_array_equal(y, np.arange(20.0)[:: peer + 1])


def test_a_long_message_is_an_error(comm):
    if comm.rank == 0:
        comm.send(np.ones(5), 1)
        return
    y = np.zeros(8)
    with pytest.raises(ValueError, match=r"tensor \(float64, shape \(4,\), strides \(16,\)"):
        comm.recv(y[::2], 0)
    assert not y[1::2].any()


def test_group_with_indices_and_tags(comm, peer, framework):
    x, theirs = (dense(framework, (6, 4), seed=rank) for rank in (comm.rank, peer))
    rows = dtpack.indexed(x.view, framework.put([5, 3]))
    statuses = comm.group(
        [(x.view[0], peer, 1), (x.view[1:3], peer)], [(rows, peer), (x.view[4], peer, 1)]
    )
    assert [(status.tag, status.bytes) for status in statuses] == [(0, 32), (1, 16)]
    x.model[[4, 5, 3]] = theirs.model[:3]
    x.check()


def test_a_request_keeps_its_tensor_until_it_is_done(comm, peer):
    y = np.zeros(4)
    request, alive = comm.irecv(y[::2], peer), weakref.ref(y)
    del y
    assert alive() is not None
    comm.send(np.ones(2), peer)
    request.wait()
    assert alive() is None


def test_a_dropped_send_still_arrives(comm, peer):
    comm.isend(np.arange(2**18) + comm.rank, peer)
    gc.collect()
    y = np.zeros(2**18, int)
    comm.recv(y, peer)
    np.testing.assert_array_equal(y, np.arange(2**18) + peer)


@pytest.mark.parametrize("blocks", [True, False])
def test_waiting_releases_the_gil(comm, blocks):
    y = np.zeros(2)
    sender = threading.Timer(0.05, comm.send, (np.ones(2), comm.rank))
    sender.start()
    comm.recv(y, comm.rank) if blocks else comm.irecv(y, comm.rank).wait()
    sender.join()
    assert y.all()


def test_a_send_follows_its_producer(comm, peer, gpu):
    mine, theirs = (dense(gpu, (6, 4), seed=rank) for rank in (comm.rank, peer))
    x, y = dense(gpu, (6, 4), seed=7), dense(gpu, (6,))
    with gpu.using(gpu.new_stream()):
        gpu.copy_late(x.view, mine.view)
        comm.sendrecv(x.view[:, 1], peer, y.view, peer, stream=gpu.new_stream())
    y.model[...] = theirs.model[:, 1]
    y.check()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda comm: comm.send(np.ones(1), 2), ValueError, "2"),
        (lambda comm: comm.send(np.ones(1), None), TypeError, "dst"),
        (lambda comm: comm.send([np.ones(1), 2], 0), TypeError, r"tensor\[1\] \(int\)"),
        (lambda comm: comm.send(np.ones(1), 0, route="fast"), ValueError, "route is 'fast'"),
        (lambda comm: comm.recv(bytes(2), 0), BufferError, "read-only"),
        (lambda comm: comm.irecv(torch.ones(1).expand(2), 0), ValueError, r"strides \(0,\)"),
        (lambda comm: comm.group([np.ones(1)], []), TypeError, r"sends\[0\] must be"),
    ],
)
def test_refusals_post_nothing(comm, call, error, message):
    with pytest.raises(error, match=message):
        call(comm)
    MPI.COMM_WORLD.Barrier()
    assert not MPI.COMM_WORLD.Iprobe()
    MPI.COMM_WORLD.Barrier()


def test_explain(comm):
    x = np.zeros((64, 64))
    assert comm.explain(x).staging_bytes == 0
    staged = comm.explain(x.T, route="packed")
    assert (staged.staging_bytes, staged.staging_memory) == (x.nbytes, "host")


def test_memory_is_flat_over_changing_shapes(many_calls):
    alone = dtpack.Comm(MPI.COMM_SELF)
    x, y = np.zeros((2, *PARENT_SHAPE), "uint8")

    def call(step):
        key = slices_of(step)
        alone.sendrecv(x[key], 0, y[key], 0, route=["packed", "datatype"][step % 2])

    check_memory_is_flat(call, many_calls)
