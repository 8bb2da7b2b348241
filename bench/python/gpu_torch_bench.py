"""Times dtpack on a GPU beside PyTorch's copy_ and index_select, as is and grown."""

import argparse
import math
import sys
import time
from collections.abc import Callable, Iterator

import numpy as np
import torch
from pack_bench import WORKLOADS

import dtpack

ROUNDS = 5
CALLS = 10
SPAN_PER_PAYLOAD = 16
# Rows, float32 in each, and how many rows are chosen.
SELECTIONS = {
    "mesh_scalar": (200_000, 1, 50_000),
    "mesh_vec3": (200_000, 3, 50_000),
    "paged_kv": (8192, 1024, 2048),
}

Job = Callable[[], object]
# A name, the tensor that is written, and dtpack's and PyTorch's ways of writing it.
Race = tuple[str, torch.Tensor, Job, Job]


def strided_races(name: str, grown_bytes: int, device: str) -> Iterator[Race]:
    """The workload grows into a batch of itself."""
    shape, dtype, select = WORKLOADS[name]
    parent = np.empty(shape, dtype)
    view = select(parent)
    if min(view.strides) < 0:  # PyTorch has no negative strides.
        return
    cost = max(view.nbytes, parent.nbytes // SPAN_PER_PAYLOAD)
    batch = max(1, math.ceil(grown_bytes / cost))
    torch_dtype = torch.from_numpy(parent).dtype
    data = torch.empty(batch * parent.size, dtype=torch_dtype, device=device)
    (torch.view_as_real(data) if data.is_complex() else data).random_(1, 250)
    x = data.as_strided(
        (batch, *view.shape),
        (parent.size, *(stride // view.itemsize for stride in view.strides)),
        (view.ctypes.data - parent.ctypes.data) // view.itemsize,
    )
    packed = x.new_empty(x.shape)
    yield f"{name}/pack", packed, lambda: dtpack.pack(x, out=packed), lambda: packed.copy_(x)
    yield f"{name}/unpack", x, lambda: dtpack.unpack(packed, x), lambda: x.copy_(packed)


def selection_races(name: str, grown_bytes: int, device: str) -> Iterator[Race]:
    rows, width, chosen = SELECTIONS[name]
    scale = max(1, math.ceil(grown_bytes / (4 * width * chosen)))
    x = torch.rand(rows * scale, width, device=device)
    indices = torch.randperm(rows * scale, dtype=torch.int32, device=device)[: chosen * scale]
    selected = dtpack.indexed(x, indices)
    packed = x.new_empty(chosen * scale, width)
    yield (
        f"{name}/select",
        packed,
        lambda: dtpack.pack(selected, out=packed),
        lambda: torch.index_select(x, 0, indices, out=packed),
    )


def verify(name: str, written: torch.Tensor, ours: Job, theirs: Job) -> None:
    results = []
    for job in (ours, theirs):
        written.zero_()
        job()
        results.append(written.clone())
    if not torch.equal(*results) or not results[0].any():
        sys.exit(f"FAILED {name}: dtpack and PyTorch give different bytes")


def seconds_a_call(job: Job, wait: Job) -> float:
    wait()
    start = time.perf_counter()
    for _ in range(CALLS):
        job()
    wait()
    return (time.perf_counter() - start) / CALLS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses")
    parser.add_argument("--grown-mib", type=int, default=256, help="the grown payload")
    options = parser.parse_args()
    on_gpu = options.device == "cuda"
    if on_gpu and not torch.cuda.is_available():
        print("Skipped, because PyTorch has no GPU")
        return
    wait = torch.cuda.synchronize if on_gpu else torch.cpu.synchronize

    print(f"{'Microseconds a call':32} {'dtpack':>10} {'PyTorch':>10}   ratio  target")
    verdicts = []
    for size, grown_bytes in (("as_is", 0), ("grown", options.grown_mib << 20)):
        for workload in [*WORKLOADS, *SELECTIONS]:
            races = selection_races if workload in SELECTIONS else strided_races
            for name, written, *jobs in races(workload, grown_bytes, options.device):
                verify(name, written, *jobs)
                rounds = [[seconds_a_call(job, wait) for job in jobs] for _ in range(ROUNDS)]
                ours, theirs = map(min, zip(*rounds, strict=True))
                verdicts.append(ours <= theirs)
                print(
                    f"{size + '/' + name:32} {ours * 1e6:10.1f} {theirs * 1e6:10.1f}",
                    f"{theirs / ours:7.2f} {1:7.2f}  {'met' if verdicts[-1] else 'MISSED'}",
                )
    where = torch.cuda.get_device_name() if on_gpu else "the CPU"
    print(f"{sum(verdicts)} of {len(verdicts)} targets met on: {where}")


if __name__ == "__main__":
    main()
