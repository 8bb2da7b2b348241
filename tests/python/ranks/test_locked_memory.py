"""While a transfer is in flight, no resize can free its memory."""

import copy
import pickle
import weakref

import numpy as np
import pytest
import torch

LENGTH = 300_000  # Past every eager limit, and large enough to be unmapped when it is freed.

needs_locks = pytest.mark.skipif(
    not hasattr(torch.UntypedStorage, "_swap_data_ptr_"), reason="this PyTorch cannot lock one"
)


@needs_locks
def test_a_storage_cannot_be_resized_until_its_last_transfer_ends(comm, peer):
    x, y = torch.full((LENGTH,), comm.rank), torch.full((2, LENGTH), -1)
    first, second = (comm.irecv(y[tag], peer, tag) for tag in (0, 1))
    for tag, request in enumerate((first, second)):
        send = comm.isend(x, peer, tag)
        for tensor in x, y:
            with pytest.raises(RuntimeError, match="not resizable"):
                tensor.untyped_storage().resize_(0)
        request.wait()
        send.wait()
    for tensor, value in (x, comm.rank), (y, peer):
        size = tensor.numel()
        assert tensor.resize_(2 * size)[:size].eq(value).all()


@needs_locks
@pytest.mark.parametrize(
    "use",
    [
        copy.deepcopy,
        pickle.dumps,
        torch.Tensor.numpy,
        torch.Tensor.share_memory_,
        lambda x: x.untyped_storage().new(),
    ],
)
def test_a_source_may_be_used_in_flight_and_is_freed_afterwards(comm, peer, use):
    x, y = torch.full((LENGTH,), comm.rank), torch.full((LENGTH,), -1)
    send = comm.isend(x, peer)
    use(x)
    comm.recv(y, peer)
    send.wait()
    assert x.eq(comm.rank).all()
    assert y.eq(peer).all()
    storage = weakref.ref(x.untyped_storage())
    del x
    assert storage() is None


def test_a_send_keeps_the_storage_that_its_tensor_lets_go_of(comm, peer):
    x, y = torch.nn.Parameter(torch.full((LENGTH,), comm.rank + 1.0)), torch.zeros(LENGTH)
    send = comm.isend(x, peer)
    x.data = x.data.half()
    litter = [torch.full((LENGTH,), -1.0) for _ in range(4)]
    comm.recv(y, peer)
    send.wait()
    assert y.eq(peer + 1).all()
    assert all(tensor.eq(-1).all() for tensor in litter)


def test_numpy_cannot_resize_an_array_in_flight(comm, peer):
    y = np.zeros(2 * LENGTH)
    request = comm.irecv(y.view(np.recarray)[LENGTH:], peer)
    with pytest.raises(ValueError, match="cannot resize"):
        y.resize(1, refcheck=False)
    comm.send(np.ones(LENGTH), peer)
    request.wait()
    y.resize(LENGTH + 1, refcheck=False)
    assert y[-2:].tolist() == [0, 1]


@pytest.mark.parametrize("call", ["irecv", "all_reduce"])
def test_a_request_that_has_failed_locks_nothing(comm, peer, call):
    y = torch.ones(2 + comm.rank)
    if call == "irecv":
        request = comm.irecv(y, peer)
        comm.send(torch.ones(4), peer)
    else:
        request = comm.all_reduce(y, async_op=True)
    for _ in range(2):
        with pytest.raises(ValueError, match=r"tensor \(float32, shape \([23],\)"):
            request.wait()
        comm.all_reduce(y.resize_(4).fill_(1))
        assert y.tolist() == [2] * 4
