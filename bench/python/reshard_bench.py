"""Times dtpack.torch's redistribute and reshard beside DTensor's own, on gloo or on NCCL.

    torchrun --nproc-per-node 2 reshard_bench.py [--device cuda] [--quick]

It also takes the options of pack_bench.py. The model has distilgpt2's shapes, and random weights.
"""

import argparse
import os
import sys
import timeit
from collections.abc import Callable
from functools import partial

import torch
import torch.distributed as dist
from pack_bench import Race, Seconds, best_seconds, run_races
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import (
    DTensor,
    Partial,
    Placement,
    Replicate,
    Shard,
    distribute_tensor,
)
from torch.distributed.tensor.placement_types import _StridedShard

import dtpack.torch

# The global shapes of float32 tensors.
SHAPES = {"8MiB": (2048, 1024), "8KiB": (64, 32)}
CHANGES = {
    "rows_to_columns": (Shard(0), Shard(1)),
    "columns_to_rows": (Shard(1), Shard(0)),
    "rows_to_whole": (Shard(0), Replicate()),
    "columns_to_whole": (Shard(1), Replicate()),
    "sum_to_rows": (Partial(), Shard(0)),
    "sum_to_columns": (Partial(), Shard(1)),
    "sum_to_whole": (Partial(), Replicate()),
}
# Each weight's shape, and its placement in a tensor-parallel server. FSDP shards them all by rows.
Weights = dict[str, tuple[tuple[int, ...], Placement]]


def gpt2_weights(layers: int, vocabulary: int, width: int = 768) -> Weights:
    vector = (width,), Replicate()
    block = {
        "qkv": ((width, 3 * width), _StridedShard(1, split_factor=3)),
        "qkv_bias": ((3 * width,), _StridedShard(0, split_factor=3)),
        "out": ((width, width), Shard(0)),
        "up": ((width, 4 * width), Shard(1)),
        "up_bias": ((4 * width,), Shard(0)),
        "down": ((4 * width, width), Shard(0)),
        **dict.fromkeys(("out_bias", "down_bias", "ln1", "ln1_bias", "ln2", "ln2_bias"), vector),
    }
    return {
        "wte": ((vocabulary, width), Shard(0)),
        "wpe": ((1024, width), Replicate()),
        **dict.fromkeys(("ln", "ln_bias"), vector),
        **{f"{layer}.{key}": each for layer in range(layers) for key, each in block.items()},
    }


def time_calls(mesh: DeviceMesh, calls: dict[str, Callable[[], object]], is_long: bool) -> Seconds:
    def slowest(seconds: float) -> float:
        result = torch.tensor(seconds, device=mesh.device_type)
        dist.all_reduce(result, dist.ReduceOp.MAX)
        return result.item()

    def clock() -> float:
        if mesh.device_type == "cuda":
            torch.cuda.synchronize()
        return timeit.default_timer()

    timers = {name: timeit.Timer(call, timer=clock) for name, call in calls.items()}
    if not is_long:
        return best_seconds(timers, slowest)
    rounds = [{name: slowest(timer.timeit(1)) for name, timer in timers.items()} for _ in range(7)]
    return {name: min(each[name] for each in rounds) for name in timers}


def random_dtensor(mesh: DeviceMesh, shape: tuple[int, ...], placement: Placement) -> DTensor:
    """The numbers are small integers, so that every order of a sum gives the same bits."""
    torch.manual_seed(mesh.get_rank() if placement.is_partial() else 0)
    whole = torch.randint(-99, 99, shape, dtype=torch.float32, device=mesh.device_type)
    if placement.is_partial():
        return DTensor.from_local(whole, mesh, [placement])
    return distribute_tensor(whole, mesh, [placement], src_data_rank=None)


def race_redistribute(
    mesh: DeviceMesh, weights: Weights, source: Placement, is_long: bool
) -> tuple[int, Seconds]:
    pairs = [(random_dtensor(mesh, shape, source), [target]) for shape, target in weights.values()]
    calls = {
        "dtpack": lambda: [dtpack.torch.redistribute(x, target) for x, target in pairs],
        "DTensor": lambda: [x.redistribute(mesh, target) for x, target in pairs],
    }
    for ours, theirs in zip(*(call() for call in calls.values()), strict=True):
        assert ours.to_local().equal(theirs.to_local())
    return sum(4 * x.numel() for x, _ in pairs), time_calls(mesh, calls, is_long)


def race_reshard(mesh: DeviceMesh, weights: Weights, is_long: bool) -> tuple[int, Seconds]:
    """From float32 rows to bfloat16. DTensor casts before it sends, and only where it must."""
    trainer = {key: random_dtensor(mesh, shape, Shard(0)) for key, (shape, _) in weights.items()}
    server = {key: random_dtensor(mesh, *each).bfloat16() for key, each in weights.items()}
    shards = {key: weight.to_local() for key, weight in server.items()}

    def with_dtensor() -> None:
        for key, weight in trainer.items():
            if weight.placements != (placements := server[key].placements):
                weight = weight.redistribute(mesh, placements, forward_dtype=torch.bfloat16)
            shards[key].copy_(weight.to_local())

    calls = {
        "dtpack": dtpack.torch.reshard(trainer, server).run,
        "DTensor": with_dtensor,
        "with_planning": lambda: dtpack.torch.reshard(trainer, server).run(),
    }
    expected = {key: shard.clone() for key, shard in shards.items()}
    for name, call in calls.items():
        for shard in shards.values():
            shard.zero_()
        call()
        assert all(shards[key].equal(expected[key]) for key in shards), name
    return sum(4 * x.numel() for x in trainer.values()), time_calls(mesh, calls, is_long)


def races(mesh: DeviceMesh, is_quick: bool) -> dict[str, Race]:
    result: dict[str, Race] = {}
    for size, shape in SHAPES.items():
        for name, (source, target) in CHANGES.items():
            result[f"torch_redistribute/{size}/{name}"] = partial(
                race_redistribute, mesh, {"": (shape, target)}, source, is_quick
            )
        result[f"torch_reshard/{size}"] = partial(
            race_reshard, mesh, {"": (shape, Shard(1))}, is_quick
        )
    name = "one_layer" if is_quick else "distilgpt2"
    model = gpt2_weights(1, 1000) if is_quick else gpt2_weights(6, 50257)
    result[f"torch_redistribute/{name}"] = partial(race_redistribute, mesh, model, Shard(0), True)
    result[f"torch_reshard/{name}"] = partial(race_reshard, mesh, model, True)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--quick", action="store_true")
    arguments, sys.argv[1:] = parser.parse_known_args()
    if arguments.device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl" if arguments.device == "cuda" else "gloo")
    mesh = init_device_mesh(arguments.device, (dist.get_world_size(),))
    peers = f", {dist.get_backend()} on {mesh.size()} ranks"
    run_races(races(mesh, arguments.quick), __doc__, peers, is_reporting=dist.get_rank() == 0)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
