"""A program of the first release.

It is never edited to follow a change: if it fails, that change breaks users' programs too.
"""

import numpy as np

import dtpack
from dtpack import Type


def picks(type_):
    view = dtpack.View(buffer=np.arange(-1, 12, dtype="i4"), type=type_, count=1, offset_bytes=4)
    return dtpack.pack(view).tolist()


def types():
    int32 = dtpack.int32
    column = Type.vector(count=3, block_length=1, stride=2, element=int32)
    narrow = Type.resized(element=Type.dup(element=column), lb=0, extent=4)
    assert picks(Type.contiguous(count=2, element=narrow)) == [0, 2, 4, 1, 3, 5]
    assert picks(Type.hvector(count=2, block_length=1, stride_bytes=12, element="int32")) == [0, 3]
    assert picks(Type.indexed(lengths=[1, 2], displacements=[5, 0], element=np.int32)) == [5, 0, 1]
    assert picks(Type.hindexed(lengths=[1], displacements_bytes=[8], element=int32)) == [2]
    assert picks(Type.indexed_block(block_length=1, displacements=[3, 1], element=int32)) == [3, 1]
    assert picks(Type.hindexed_block(2, displacements_bytes=[4], element=int32)) == [1, 2]
    assert picks(Type.structure(lengths=[1], displacements_bytes=[8], members=[int32])) == [2]
    box = Type.subarray(sizes=[3, 4], subsizes=[2, 1], starts=[1, 2], element=int32, order="F")
    assert picks(box) == [7, 8]
    share = Type.darray(
        processes=2,
        rank=1,
        sizes=[6],
        distributions=["cyclic"],
        block_sizes=[None],
        process_grid=[2],
        element=int32,
        order="C",
    )
    assert picks(share) == [1, 3, 5]

    t = Type.parse(text="resized(vector(3,2,-4,int32), lb=-8, extent=16)")
    assert (t.size, t.lb, t.extent, t.true_lb, t.true_extent) == (24, -8, 16, -32, 40)
    assert (t.elements, t.basic, Type(source=str(t))) == (6, int32, t)


def inspection():
    record = Type.structure([1, 2], [0, 8], [dtpack.int32, dtpack.float64])
    assert (len(record.typemap(count=2)), record.typemap(2)[4]) == (6, (dtpack.float64, 32))
    signature = record.signature(count=1)
    assert (list(signature), signature.elements) == ([(dtpack.int32, 1), (dtpack.float64, 2)], 3)
    assert record.iov(count=2, first=1, limit=1) == [(8, 20)]
    assert Type.from_iov(entries=record.iov(), element="int32").elements == 5
    assert (record.slice(offset=4, length=8).true_lb, record.elements_in(bytes=32)) == (8, 5)
    match = record.match(received="int32", sent_count=1, received_count=3)
    assert (match.common_elements, match.sent, match.received) == (1, dtpack.float64, dtpack.int32)
    assert (match.fits, match.equal) == (False, False)
    explanation = dtpack.explain(x=np.zeros((4, 4)).T)
    assert all([explanation.plan, explanation.host_strategy, explanation.device_strategy])
    assert explanation.table_bytes == 0


def moves():
    x, y = np.arange(6.0).reshape(2, 3), np.zeros((3, 4))
    common = {"window": (0, None), "stream": None, "threads": 1, "checked": True}
    dtpack.prepare(x=x.T)
    buf = dtpack.pack(x=x.T, out=np.empty(6, "f2"), wire_dtype="float16", **common)
    dtpack.unpack(buf=buf, y=y[:, ::2], op="sum", wire_dtype=np.float16, atomic=False, **common)
    dtpack.copy(src=x.astype("f4"), dst=y[:, 1::2], convert=True, **common)
    assert y.tolist() == [[0, 0, 3, 1], [1, 2, 4, 3], [2, 4, 5, 5]]

    count, status = np.array([2]), np.zeros(1, "i4")
    twice = dtpack.indexed(x=y, indices=[0, 0], dim=1, count=count, status=status)
    assert isinstance(twice, dtpack.Indexed)
    dtpack.accumulate(src=x, dst=twice, op="sum", convert=False, atomic=True, **common)
    assert dtpack.pack([y[:, 0], x[1]]).tolist() == [1, 6, 11, 3, 4, 5]
    dtpack.release_cached_memory()

    try:
        dtpack.copy(x, y)
    except ValueError:
        return
    raise AssertionError("sizes that differ were not refused")


def messages(comm, peer):
    mine, got = np.arange(6)[::2] + 10 * comm.rank, np.zeros((3, 4), int)
    common = {"stream": None, "checked": True, "route": "packed"}
    request = comm.irecv(tensor=got[:, 0], src=dtpack.any_source, tag=dtpack.any_tag, **common)
    comm.send(tensor=mine, dst=peer, tag=7, **common)
    status = request.wait()
    assert (status.peer, status.tag, status.bytes, request.test().tag) == (peer, 7, 24, 7)
    request = comm.isend(tensor=mine, dst=peer, tag=1, **common)
    comm.recv(tensor=got[:, 1], src=peer, tag=1, **common)
    request.wait()
    comm.sendrecv(tensor=mine, dst=peer, out=got[:, 2], src=peer, tag=2, **common)
    sends = [(mine, peer, 3), (mine, dtpack.no_peer)]
    comm.group(sends=sends, receives=[(got[:, 3], peer)], tag=3, **common)
    assert got.T.tolist() == [[10 * peer, 10 * peer + 2, 10 * peer + 4]] * 4

    explanation = comm.explain(tensor=mine, route="packed")
    assert explanation.route
    assert (explanation.staging_bytes, explanation.staging_memory) == (24, "host")


def collectives(comm):
    data, out, part = np.arange(2.0) + 10 * comm.rank, np.zeros(2), np.zeros(1)
    common = {"stream": None, "checked": True}
    sizes = {"input_split_sizes": [1, 1], "output_split_sizes": [1, 1]}
    comm.all_to_all(tensor=data, out=out, split_dim=0, concat_dim=0, **sizes, **common)
    assert out.tolist() == [comm.rank, 10 + comm.rank]
    comm.reduce_scatter(tensor=data, out=part, op="sum", dim=0, sizes=[1, 1], wire_dtype=None)
    comm.all_gather(tensor=part, out=out, dim=0, sizes=None, **common)
    comm.all_reduce(tensor=[part], op="avg", wire_dtype=dtpack.bfloat16, **common)
    comm.broadcast(tensor=data, src=1, **common)
    assert (out.tolist(), part.tolist(), data.tolist()) == ([10, 12], [11], [10, 11])


def exchanges(comm, peer):
    field = np.array([[1 + comm.rank, 0]] * 2)
    halo = dtpack.Exchange(
        comm=comm,
        sends=[(field[:, 0], peer)],
        receives=[(field[:, 1], peer)],
        op="replace",
        max_scratch_bytes=2**20,
        route="automatic",
        checked=True,
    )
    for exchange in halo, halo.reversed(op="sum"):
        exchange.start(stream=None)
        exchange.wait()
        assert exchange.test()
    assert field.tolist() == [[2 + 2 * comm.rank, 1 + peer]] * 2


def on_two_ranks():
    from mpi4py import MPI

    comm = dtpack.Comm(communicator=MPI.COMM_WORLD, cuda_aware=False)
    assert comm.size == 2
    messages(comm, 1 - comm.rank)
    collectives(comm)
    exchanges(comm, 1 - comm.rank)
    datatype = Type.vector(3, 1, 2, "int32").to_mpi()
    assert Type.from_mpi(datatype=datatype).iov() == [(0, 4), (8, 4), (16, 4)]
    datatype.Free()
    print(f"rank {comm.rank} of 2 passed")


assert dtpack.__version__
assert dtpack.device_count() >= 0
assert issubclass(dtpack.Error, RuntimeError)
types()
inspection()
moves()
if "mpi" in dtpack.features:
    on_two_ranks()
