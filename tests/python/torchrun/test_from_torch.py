"""Comm.from_torch, on one machine, on two of two ranks each, and with gloo for all."""

import os
import sys
import threading
from datetime import timedelta
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh

import dtpack

RANK = int(os.environ["RANK"])
RIGHT, LEFT = (RANK + 1) % 4, (RANK - 1) % 4
SHARING = {"one_machine": "3 of the 3", "two_machines": "1 of the 3", "gloo": "is off"}


def connect(kind, group=None, **options):
    host = str(RANK // 2 if kind == "two_machines" else 0)
    with mock.patch.dict(os.environ, DTPACK_HOST_ID=host):
        return dtpack.Comm.from_torch(group, shared_memory=kind != "gloo", **options)


@pytest.fixture(scope="module", params=SHARING)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def comm(kind):
    return connect(kind)


def values(rank, *shape):
    return torch.randint(99, shape, generator=torch.Generator().manual_seed(rank)).float()


def members(comm):
    ranks = torch.empty(comm.size, dtype=torch.int64)
    comm.all_gather(torch.tensor([RANK]), ranks)
    return ranks.tolist()


def test_it_has_the_groups_ranks_and_no_mpi(comm, kind):
    assert (comm.rank, comm.size) == (RANK, 4)
    assert SHARING[kind] in comm.explain(torch.ones(3)).shared_memory
    assert "mpi4py.MPI" not in sys.modules


@pytest.mark.parametrize("rows", [0, 4, 4000, 600_000])
def test_collectives_and_messages_take_views(comm, rows):
    everyones = torch.stack([values(rank, rows, 3) for rank in range(4)])
    x, expected = everyones[RANK].clone(), everyones[RANK].clone()
    comm.all_reduce(x[:, 1])
    expected[:, 1] = everyones[:, :, 1].sum(0)
    comm.broadcast(x[:, 2], src=3)
    expected[:, 2] = everyones[3, :, 2]
    comm.sendrecv(x[:, 0], RIGHT, x[:, 0], LEFT)
    expected[:, 0] = everyones[LEFT, :, 0]
    assert torch.equal(x, expected)

    out = torch.empty(12, rows // 4).T
    comm.all_to_all(everyones[RANK], out, split_dim=0, concat_dim=1)
    assert torch.equal(out, torch.cat([one.tensor_split(4)[RANK] for one in everyones], 1))


def test_patterns(comm):
    whole, columns = values(0, 400, 800), torch.empty(400, 200, dtype=torch.bfloat16)
    held = whole[100 * RANK : 100 * RANK + 100], (100 * RANK, 0)
    dtpack.redistribute(comm, held, (columns, (0, 200 * RANK)), convert=True).run()
    assert torch.equal(columns.float(), whole[:, 200 * RANK : 200 * RANK + 200])
    line = torch.full((3,), RANK)
    dtpack.halo(comm, line, grid=4, periodic=True).run()
    assert line.tolist() == [LEFT, RANK, RIGHT]
    arrived = dtpack.Dispatch(comm, torch.tensor([RIGHT, RANK])).forward(torch.full((2,), RANK))
    assert arrived.tolist() == sorted([LEFT, RANK])


def test_messages_keep_their_order_within_a_tag(comm):
    sizes = [300_000, 1, 0, 70_000, 5]
    sent = [values(RANK + size, size) for size in sizes]
    arrived = [torch.empty(size, 2)[:, 0] for size in sizes]
    sends = [comm.isend(x, RIGHT, tag=number % 2) for number, x in enumerate(sent)]
    order = [1, 3, 0, 2, 4]
    receives = [comm.irecv(arrived[number], LEFT, tag=number % 2) for number in order]
    for request in reversed(sends + receives):
        request.wait()
    assert all(torch.equal(y, values(LEFT + len(y), len(y))) for y in arrived)


def test_a_rank_may_send_to_itself(comm):
    x, y = values(RANK, 600, 600), torch.empty(600, 600)
    comm.send(x.T, RANK, tag=2**31 - 1)
    assert comm.recv(y, RANK, tag=2**31 - 1).bytes == 4 * 600 * 600
    assert torch.equal(y, x.T)


def test_probe_and_cancel(comm):
    y = torch.zeros(5)
    assert comm.iprobe(LEFT, tag=3) is None
    assert comm.irecv(y, LEFT, tag=3).cancel()
    comm.barrier()
    request = comm.isend(torch.ones(3), RIGHT, tag=3)
    assert comm.probe(LEFT, tag=3).bytes == 12
    assert comm.recv(y, LEFT, tag=3, partial=True).bytes == 12
    request.wait()
    assert y.tolist() == [1, 1, 1, 0, 0]


def test_a_request_moves_on_while_its_rank_is_in_one_of_pytorchs_calls(comm):
    x, y = values(RANK, 2_000_000), torch.empty(2_000_000)
    request = comm.isend(x, RIGHT) if RANK % 2 else None
    if RANK % 2 == 0:
        comm.recv(y, LEFT)
        assert torch.equal(y, values(LEFT, 2_000_000))
    dist.barrier()
    if request:
        request.wait()


def test_the_groups_own_messages_and_other_comms_stay_apart(comm, kind):
    other, arrived = connect(kind), torch.zeros(3)
    sends = [comm.isend(torch.tensor([1.0]), RIGHT), other.isend(torch.tensor([2.0]), RIGHT)]
    sends.append(dist.isend(torch.tensor([3.0]), RIGHT))
    dist.recv(arrived[2:], LEFT)
    other.recv(arrived[1:2], LEFT)
    comm.recv(arrived[:1], LEFT)
    for request in sends:
        request.wait()
    assert arrived.tolist() == [1, 2, 3]


def test_threads_may_share_it(comm):
    arrived = torch.zeros(3, 20, 50_000)

    def pass_on(tag):
        for number, row in enumerate(arrived[tag]):
            comm.sendrecv(torch.full_like(row, 100 * tag + number), RIGHT, row, LEFT, tag)

    threads = [threading.Thread(target=pass_on, args=[tag]) for tag in range(3)]
    for step in threading.Thread.start, threading.Thread.join:
        for thread in threads:
            step(thread)
    expected = 100 * torch.arange(3.0)[:, None, None] + torch.arange(20.0)[:, None]
    assert torch.equal(arrived, expected.expand_as(arrived))


def test_what_it_cannot_do_is_refused_and_it_stays_usable(comm):
    x = torch.ones(2)
    for call, message in [
        (lambda: comm.recv(x), "name the other rank, since only a Comm over MPI has wildcards"),
        (lambda: comm.irecv(x, LEFT, dtpack.any_tag), "name the tag"),
        (lambda: comm.probe(), "wildcards"),
        (lambda: comm.send(x, 4), "peer 4 is not one of 4 ranks"),
        (lambda: comm.send(x, RIGHT, tag=-7), "tag -7 is negative"),
        (lambda: comm.send(x, RIGHT, route="datatype"), "only MPI has datatypes"),
        (lambda: comm.group([(x, RIGHT), (x, 9)], []), "peer 9"),
        (lambda: comm.all_reduce(torch.ones(2 + (RANK == 2))), "rank"),
        (lambda: comm.sendrecv(torch.zeros(3), RIGHT, x, LEFT), "longer than"),
        (lambda: comm.sendrecv(x.int(), RIGHT, x, LEFT), "int32, but the destination float32"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert comm.iprobe(LEFT) is None
    comm.all_reduce(x)
    assert x.tolist() == [4, 4]


def test_subgroups_meshes_and_splits(comm, kind):
    three = dist.new_group([0, 2, 3])
    if RANK == 1:
        with pytest.raises(ValueError, match="rank 1 is not in the group"):
            connect(kind, three)
    else:
        assert members(connect(kind, three)) == [0, 2, 3]

    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    for group in mesh["dp"], (mesh, "dp"), (mesh, 0), mesh.get_group(0):
        assert members(connect(kind, group)) == [RANK % 2, RANK % 2 + 2]
    column = DeviceMesh("cpu", [[1], [2]])
    if RANK in (1, 2):
        assert members(connect(kind, column)) == [1, 2]
    assert members(connect(kind, DeviceMesh("cpu", [[0, 2], [1, 3]]))) == [0, 2, 1, 3]

    part = comm.split(RANK % 2, key=-RANK)
    assert members(part) == [RANK % 2 + 2, RANK % 2]
    y = torch.zeros(1, dtype=torch.int64)
    part.sendrecv(torch.tensor([RANK]), 1 - part.rank, y, 1 - part.rank)
    assert y.item() == (RANK + 2) % 4


def test_a_group_without_a_backend_for_the_cpu_serves_cpu_tensors_too(kind):
    """That is what init_process_group("nccl") gives."""
    group = dist.new_group([1, 2, 3], backend="cuda:gloo")
    if RANK > 0:
        assert [members(connect(kind, group)) for _ in "ab"] == [[1, 2, 3]] * 2


def test_one_ranks_bad_option_raises_on_all():
    with pytest.raises(TypeError if RANK == 1 else ValueError, match="agree"):
        dtpack.Comm.from_torch(agree="yes" if RANK == 1 else True)
    with pytest.raises(ValueError, match="ranks 0 and 3 differ in the option shared_memory"):
        dtpack.Comm.from_torch(shared_memory=RANK != 3)
    with pytest.raises(TypeError, match="group must be a ProcessGroup"):
        dtpack.Comm.from_torch([0, 1])


@pytest.mark.parametrize("kind", ["one_machine", "gloo"])
def test_the_groups_timeout_holds_and_spares_the_group(kind):
    group = dist.new_group(timeout=timedelta(seconds=60))
    dist.barrier(group)
    dist.distributed_c10d._set_pg_timeout(timedelta(seconds=3), group)
    whole = connect(kind, group)
    comm, x = whole.split(0), torch.ones(2)
    dist.distributed_c10d._set_pg_timeout(timedelta(seconds=60), group)
    if RANK < 3:
        calls = [
            lambda: comm.all_reduce(x),
            lambda: whole.recv(x, 3),
            lambda: whole.irecv(x.clone(), 3).wait(),
        ]
        with pytest.raises(dtpack.TimeoutError, match="3 s, which is the process group's"):
            calls[RANK]()
    dist.all_reduce(x, group=group)
    assert x.tolist() == [4, 4]
    assert members(connect(kind, group)) == [0, 1, 2, 3]


@pytest.mark.parametrize("kind", ["one_machine", "gloo"])
def test_a_message_that_is_abandoned_halfway_leaves_the_next_whole(kind):
    group = dist.new_group()
    dist.barrier(group)
    dist.distributed_c10d._set_pg_timeout(timedelta(seconds=3), group)
    comm = connect(kind, group, progress_thread=False)
    large, small = torch.ones(8_000_000), torch.zeros(2)
    if RANK == 0:
        with pytest.raises(dtpack.TimeoutError):
            comm.send(large, 3)
    dist.barrier()
    if RANK == 0:
        comm.isend(torch.tensor([5.0, 6]), 3).wait(60)
    if RANK == 3:
        with pytest.raises(dtpack.Error, match="rank 0 has abandoned its message"):
            comm.irecv(large, 0).wait(60)
        comm.irecv(small, 0).wait(60)
        assert small.tolist() == [5, 6]
    dist.barrier()


def test_a_rank_that_does_not_come_is_named_and_all_may_try_again():
    group = dist.new_group()
    dist.distributed_c10d._set_pg_timeout(timedelta(seconds=1), group)
    if RANK == 0:
        with pytest.raises(dtpack.TimeoutError, match=r"ranks \[1, 2, 3\] have not made this call"):
            dtpack.Comm.from_torch(group)
    dist.distributed_c10d._set_pg_timeout(timedelta(seconds=60), group)
    dist.barrier()
    assert members(dtpack.Comm.from_torch(group)) == [0, 1, 2, 3]


def test_a_rank_that_has_finished_fails_only_the_messages_with_it():
    comm, x = connect("one_machine"), torch.zeros(1)
    if RANK == 3:
        comm.send(x + 7, 0, tag=1)
        del comm
    dist.barrier()
    if RANK == 0:
        request = comm.irecv(x.clone(), 3)
        with pytest.raises(dtpack.Error, match="rank 3, for which this one waits, has died"):
            comm.probe(3, tag=2)
        comm.recv(x, 3, tag=1)
        comm.sendrecv(x, 1, x, 1)
        with pytest.raises(dtpack.Error, match="rank 3"):
            request.wait()
    if RANK == 1:
        comm.recv(x, 0)
        comm.send(x + 1, 0)
    dist.barrier()
    assert x.item() == [8, 7, 0, 0][RANK]


def test_a_destroyed_group_leaves_no_thread_in_a_receive():
    def threads_after_a_group():
        group = dist.new_group()
        connect("gloo", group, progress_thread=False).iprobe(LEFT)
        dist.barrier(group)
        dist.destroy_process_group(group)
        return len(os.listdir("/proc/self/task"))

    counts = [threads_after_a_group() for _ in range(8)]
    assert counts[-1] < counts[1] + 12, counts  # Each group would leave four or more.


def test_mistaken_ways_to_a_comm_name_the_right_one():
    for call in dtpack.Comm, dtpack.redistribute, lambda group: dtpack.Dispatch(group, [0]):
        with pytest.raises(TypeError, match=r"dtpack\.Comm\.from_torch\(group\)"):
            call(dist.group.WORLD)
