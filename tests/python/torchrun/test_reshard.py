import gc
import random
import weakref

import pytest
import torch
import torch.distributed as dist
from support.dtensors import assert_same_bits, dtensor_of, random_sharding, with_random_strides
from torch import nn
from torch.distributed._functional_collectives import AsyncCollectiveTensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, parallelize_module

import dtpack
from dtpack.torch import _reshard, reshard
from dtpack.torch._state_boxes import Statement, require_one_device_type

WHOLE = torch.arange(96.0).view(8, 12)


@pytest.fixture(scope="module")
def meshes():
    ranks = {"all": range(4), "three": [0, 1, 2], "low": [0, 1], "high": [3, 2], "last": [3]}
    made = {name: DeviceMesh("cpu", each) for name, each in ranks.items()}
    return made | {"square": DeviceMesh("cpu", [[0, 1], [2, 3]], mesh_dim_names=("dp", "tp"))}


@pytest.fixture
def rank():
    return dist.get_rank()


@pytest.fixture
def plannings(monkeypatch):
    """Gets an item for each Exchange that is planned."""
    calls, plan = [], _reshard.redistribute
    monkeypatch.setattr(
        _reshard, "redistribute", lambda *a, **k: (calls.append(None), plan(*a, **k))[1]
    )
    return calls


def spread(whole, mesh, *placements):
    return distribute_tensor(whole.clone(), mesh, placements, src_data_rank=None)


def test_seeded_dicts_between_any_meshes(request, meshes, rank):
    for seed in range(10 if request.config.option.quick else 100):
        rng, own_rng = random.Random(seed), random.Random(f"{seed} {rank}")
        source, destination, expected = {}, {}, {}
        for key in "abcdefgh":
            shape = tuple(rng.choices([0, 1, 2, 3, 5, 8, 12, 23], k=rng.randrange(4)))
            whole = torch.randn(shape, generator=torch.Generator().manual_seed(seed))
            dtype = rng.choice([torch.float32, torch.bfloat16, torch.float64, torch.int32])
            cast = whole.to(dtype)
            for state, values in ((source, whole), (destination, torch.full_like(cast, 9))):
                mesh = rng.choice(list(meshes.values()))
                sharding = random_sharding(rng, mesh, len(shape), [[]] * mesh.ndim)
                is_member = mesh.get_coordinate() is not None
                local = sharding.shard(values, mesh) if is_member else values
                local = with_random_strides(own_rng, local)
                state[key] = dtensor_of(local, mesh, sharding.placements, shape)
            if is_member:
                expected[key] = sharding.shard(cast, mesh)
        reshard(source, dict(own_rng.sample(list(destination.items()), 8))).run()
        for key, local in expected.items():
            assert_same_bits(destination[key].to_local(), local)


def test_plain_tensors_and_boxes(meshes, rank):
    source = {"w": [(WHOLE[row : row + 1], (row, 0)) for row in (rank, rank + 4)]}
    if rank == 1:
        source |= {"steps": torch.tensor(7), "v": (torch.arange(5.0), 0), "unwanted": object()}
    corner, columns = torch.zeros(2, 2), torch.zeros(3, 8).T
    destination = {
        "w": [[corner, [6, 10]], (columns, torch.tensor([0, 3])), nn.Parameter(torch.zeros(8, 12))],
        "steps": torch.tensor(0),
        "v": spread(torch.zeros(5, dtype=torch.float16), meshes["all"], Shard(0)),
        "nothing": None,
    }
    reshard(source, destination).run()
    assert corner.equal(WHOLE[6:, 10:])
    assert columns.equal(WHOLE[:, 3:6])
    assert destination["w"][2].equal(WHOLE)
    assert destination["steps"].item() == 7
    assert destination["v"].full_tensor().tolist() == [0, 1, 2, 3, 4]


def test_ranks_with_one_side_or_none(rank):
    out = torch.zeros(8, 12, dtype=torch.float8_e4m3fn)
    plan = reshard({"w": WHOLE} if rank == 0 else None, {"w": out} if rank == 3 else {})
    plan.start()
    plan.wait(timeout=100)
    assert out.float().equal(WHOLE.to(out.dtype).float() * (rank == 3))
    reshard(None, None).run()


def test_a_subgroup(meshes, rank):
    mesh = meshes["square"]["tp"]
    out = torch.zeros(8, 12)
    reshard({"w": spread(WHOLE + rank // 2, mesh, Shard(1))}, {"w": out}, mesh).run()
    assert out.equal(WHOLE + rank // 2)


@pytest.mark.parametrize("held", [["head", "wte"], ["wte"]])
def test_tied_weights(meshes, held):
    weight = spread(WHOLE, meshes["three"], Shard(0))
    out = spread(torch.zeros(8, 12), meshes["all"], Shard(1))
    reshard(dict.fromkeys(held, weight), {"wte": out.detach(), "head": out.detach()}).run()
    assert out.full_tensor().equal(WHOLE)


def test_weights_that_are_tied_on_some_ranks(rank):
    out = {"wte": zeros(8, 12)}
    out["head"] = zeros(8, 12) if rank == 2 else out["wte"]
    with pytest.raises(ValueError, match="the destination has 'head'"):
        reshard({"wte": WHOLE}, out)
    reshard({"wte": WHOLE, "head": WHOLE} if rank == 0 else None, out).run()
    assert all(each.equal(WHOLE) for each in out.values())


def test_a_source_within_its_destination(rank):
    whole = WHOLE + rank
    reshard({"w": (whole[2 * rank : 2 * rank + 2], (2 * rank, 0))}, {"w": whole}).run()
    assert whole.equal(WHOLE + torch.arange(4).repeat_interleave(2)[:, None])
    a, b = zeros(2), zeros(2)
    with pytest.raises(ValueError, match="a source and a destination share bytes"):
        reshard({"a": a, "b": b}, {"a": b, "b": a} if rank == 1 else None)


def test_sources_whose_memory_lacks_their_values(plannings):
    z = torch.tensor([1j])
    source = {"a": z.conj(), "b": z.conj().imag, "c": AsyncCollectiveTensor(z)}
    out = {key: torch.zeros(1, dtype=each.dtype) for key, each in source.items()}
    plan = reshard(source, out)
    z *= 2
    plan.run()
    assert [each.item() for each in out.values()] == [-2j, -2, 2j]
    assert len(plannings) == 1


def test_a_source_that_is_no_longer_wanted_may_be_freed():
    freed, out = WHOLE.clone(), zeros(8, 12)
    plan = reshard({"a": freed, "b": WHOLE}, {"a": zeros(8, 12)})
    freed.untyped_storage().resize_(0)
    plan.run(destination={"b": out})
    assert out.equal(WHOLE)


@pytest.mark.parametrize("timeout", ["5", -1, float("nan")])
def test_a_bad_timeout_leaves_the_run_in_flight(timeout):
    out = torch.zeros(8, 12, dtype=torch.int32)
    plan = reshard({"w": WHOLE}, {"w": out})
    plan.start()
    with pytest.raises(ValueError, match="timeout must be 0 or more seconds"):
        plan.wait(timeout)
    plan.wait()
    assert out.equal(WHOLE.int())


def test_a_run_times_out_and_a_new_group_goes_on(rank):
    out = zeros(8, 12)
    sides = {"w": WHOLE} if rank == 0 else None, {"w": out}
    plan = reshard(*sides, dist.new_group())
    plan.run(timeout=100 if rank % 2 else None)
    if rank == 1:
        with pytest.raises(dtpack.TimeoutError, match="reshard: some rank has not started"):
            plan.run(timeout=0.05)
    out.zero_()
    reshard(*sides, dist.new_group()).run()
    assert out.equal(WHOLE)


def test_a_state_dict_that_keeps_its_variables_follows_a_cast():
    model, out = nn.Linear(2, 1, bias=False), zeros(1, 2)
    plan = reshard(model.state_dict(keep_vars=True), {"weight": out})
    nn.init.constant_(model.double().weight, 3)
    plan.run()
    assert out.tolist() == [[3, 3]]


def test_each_rank_has_its_own_kind_of_device():
    def statement(rank, side, device_type):
        return Statement(rank, side, "w", (2,), False, True, "float32", device_type)

    apart = [statement(0, "source", "cpu"), statement(1, "destination", "cuda")]
    require_one_device_type([*apart, statement(1, "source", None)])
    with pytest.raises(ValueError, match=r"rank 1's destination\['w'\] is on cuda, and its source"):
        require_one_device_type([*apart, statement(1, "source", "cpu")])


def test_a_tensor_on_both_sides_stays(meshes):
    state = {"a": WHOLE.clone(), "b": spread(WHOLE, meshes["all"], Shard(1))}
    state["tied"] = state["a"]
    reshard(state, state).run()
    assert state["a"].equal(WHOLE)
    assert state["b"].full_tensor().equal(WHOLE)


def test_fsdp_through_training(meshes, plannings):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(6, 14), nn.BatchNorm1d(14), nn.Linear(14, 1))
    server = {key: torch.zeros_like(value) for key, value in model.state_dict().items()}
    fully_shard(model, mesh=meshes["all"])
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    plan = reshard(model.state_dict(), server)
    for step in range(3):
        model(torch.randn(5, 6)).square().sum().backward()
        optimizer.step()
        plan.run()
        for key, parameter in model.named_parameters():
            assert server[key].equal(parameter.full_tensor())
        assert server["1.num_batches_tracked"] == step + 1
    assert len(plannings) == 1


def test_fsdp_over_tensor_parallelism(meshes):
    torch.manual_seed(0)
    model = nn.Linear(6, 10)
    expected = {key: value.clone() for key, value in model.state_dict().items()}
    parallelize_module(model, meshes["square"]["tp"], ColwiseParallel())
    fully_shard(model, mesh=meshes["square"]["dp"])
    server = {key: torch.zeros_like(value) for key, value in expected.items()}
    reshard(dict(model.named_parameters()), server).run()
    torch.testing.assert_close(server, expected, rtol=0, atol=0)


def test_fsdps_unsharded_parameters_are_freed_and_refilled(meshes, rank, plannings):
    torch.manual_seed(0)
    model = nn.Linear(6, 10)
    expected = model.weight.detach().clone()
    fully_shard(model, mesh=meshes["all"])
    model.unshard()
    out = torch.zeros(10, 6)
    plan = reshard({"w": model.weight} if rank == 1 else None, {"w": out})
    for _ in range(2):
        model.reshard()
        with torch.no_grad():
            model.weight.mul_(2)
        before = out.clone()
        error = BufferError if rank == 1 else ValueError
        with pytest.raises(error, match=r"source\['w'\] needs 240 bytes of storage, but has 0"):
            plan.run()
        assert out.equal(before)
        model.unshard()
        plan.run()
        assert out.equal(expected.mul_(2))
    assert len(plannings) == 1


def test_it_follows_replaced_memory_and_lets_the_old_go(meshes, rank, plannings):
    weight = nn.Parameter(spread(WHOLE, meshes["all"], Shard(0)))
    out = nn.Parameter(torch.zeros(8, 12))
    plan = reshard({"w": weight}, {"w": out})
    plan.run()
    old = weakref.ref(out.untyped_storage())
    weight._local_tensor = weight._local_tensor.detach() + 1
    out.data = torch.zeros(8, 12)
    gc.collect()
    assert old() is None
    plan.run()
    assert out.equal(WHOLE + 1)
    plan.run({"w": spread(-WHOLE, meshes["all"], Shard(0))})
    assert out.equal(-WHOLE)
    assert len(plannings) == 1

    if rank == 2:
        out.data = torch.zeros(12, 8, dtype=torch.float64).T
    for _ in range(2):
        plan.run()
        assert out.float().equal(WHOLE + 1)
    assert len(plannings) == 2


def test_autograd_learns_of_the_write(meshes):
    for weight in (torch.ones(8, 12), spread(torch.ones(8, 12), meshes["all"], Shard(0))):
        plan = reshard({"w": WHOLE}, {"w": weight.requires_grad_()})
        loss = weight.square().sum()
        plan.run()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_weights_that_were_made_in_inference_mode():
    with torch.inference_mode():
        out = {"a": torch.zeros(8, 12), "b": torch.zeros(8, 12, dtype=torch.int16)}
    reshard({"a": WHOLE, "b": WHOLE}, out).run()
    assert all(each.float().equal(WHOLE) for each in out.values())


def zeros(*shape):
    return torch.zeros(shape)


@pytest.mark.parametrize(
    ("held", "wanted", "text"),
    [
        ({}, {"typo": zeros(2)}, "the destination has 'typo', but no rank's source holds it"),
        ({}, {"typo": zeros(0)}, "the destination has 'typo'"),
        ({}, {"w": zeros(8, 11)}, r"'w' has the global shape \(8, 12\).* \(8, 11\) in rank 2's"),
        ({"w": zeros(96)}, {}, r"'w' has .* the global shape \(96,\) in rank 2's source"),
        ({}, {"w": (zeros(2, 2), (7, 0))}, r"'w' has .* a box that ends at \(9, 2\)"),
        ({"v": (zeros(2), 0)}, {"v": zeros(3)}, r"element \(2\) of array 'v'"),
        ({"w": WHOLE.long()}, {}, "'w' has float32 .* but int64"),
        ({}, {"w": (zeros(2, 2), (0,))}, r"destination\['w'\] has the origin \(0,\)"),
        ({}, {"w": (zeros(2, 2), (-1, 0))}, r"destination\['w'\] has the origin \(-1, 0\)"),
        ({}, {"w": (zeros(2, 2), "ab")}, r"destination\['w'\] must have integers as its origin"),
        ({"w": 3}, {}, r"source\['w'\] must be a tensor.* not int"),
        ({}, {"w": WHOLE.to("meta")}, r"destination\['w'\] must be .* on the meta device"),
        ({}, {"w": WHOLE.to_sparse()}, r"destination\['w'\] must be a dense tensor"),
        ({}, {"w": zeros(12).expand(8, 12)}, "'w'"),
        ({}, {"w": zeros(12).int().expand(8, 12)}, r"destination\['w'\] overlaps itself"),
        ({}, {3: zeros(2)}, "the keys of destination must be strings"),
    ],
)
def test_one_ranks_mistake_raises_on_all(meshes, rank, held, wanted, text):
    out = zeros(8, 12)
    source, destination = {"w": spread(WHOLE, meshes["low"], Shard(0))}, {"w": out}
    wrong = (source | held, destination | wanted) if rank == 2 else (source, destination)
    with pytest.raises((ValueError, TypeError, BufferError), match=text):
        reshard(*wrong)
    plan = reshard(source, destination)
    with pytest.raises((ValueError, TypeError, BufferError), match=text):
        plan.run(*wrong)
    assert not out.any()
    plan.run()
    assert out.equal(WHOLE)


def test_other_mistakes(meshes, rank):
    out = {"w": zeros(8, 12)}
    with pytest.raises((TypeError, ValueError), match="source must be a dict or None, not list"):
        reshard([WHOLE] if rank == 0 else None, out)
    terms = DTensor.from_local(WHOLE, meshes["last"], [Replicate()])
    with pytest.raises((TypeError, ValueError), match="a DTensor, which takes no origin"):
        reshard({"w": (terms, (0, 0))}, out)
    terms = DTensor.from_local(WHOLE, meshes["low"], [Partial()])
    with pytest.raises(ValueError, match=r"source\['w'\] has the placements \(Partial\(sum\),\)"):
        reshard({"w": terms}, out)
    plan = reshard({"w": WHOLE, "unwanted": terms}, out)
    plan.start()
    with pytest.raises(ValueError, match="the plan is running already"):
        plan.start()
    plan.wait()
    assert out["w"].equal(WHOLE)
