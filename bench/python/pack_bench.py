"""Times dtpack.pack(x, out) beside numpy.copyto and torch.Tensor.copy_, on one thread.

It exits 1 if a target is missed. Arguments name the workloads to run; by default, all.
"""

import statistics
import sys
import timeit
from collections.abc import Callable

import numpy as np
import torch

import dtpack

ROUNDS = 15
ROUND_SECONDS = 0.005
MIN_MEAN_RATIO = 1.5
MIN_RATIO = 0.9
MAX_TINY_COST = 3.0
TINY = "tiny_column"

# The workloads that are strided views: a parent's shape and dtype, and the view of it.
WORKLOADS: dict[str, tuple[tuple[int, ...], str, Callable[[np.ndarray], np.ndarray]]] = {
    "halo_x1": ((198, 198, 198), "f8", lambda a: a[3:195, 3:195, 3:4]),
    "halo_x3": ((198, 198, 198), "f8", lambda a: a[3:195, 3:195, 3:6]),
    "halo_y3": ((198, 198, 198), "f8", lambda a: a[3:195, 3:6, 3:195]),
    "lu_face": ((4096, 66, 5), "f8", lambda a: a[:, 0]),
    "milc": ((2, 16, 2048, 6), "f4", lambda a: a[:, :, :128]),
    "weather": ((8, 64, 96, 96), "f4", lambda a: a[..., :3]),
    "fft_transpose": ((512, 512), "c16", lambda a: a.T),
    "transpose_f32": ((1024, 1024), "f4", lambda a: a.T),
    "nchw_to_nhwc": ((8, 64, 56, 56), "f2", lambda a: a.transpose(0, 2, 3, 1)),
    "step_f32": ((524_288,), "f4", lambda a: a[::2]),
    "image_channel": ((1080, 1920, 3), "u1", lambda a: a[..., 0]),
    "reverse_f32": ((262_144,), "f4", lambda a: a[::-1]),
    "head_shard": ((4096, 4096), "f2", lambda a: a[:, :512]),
    "block_cyclic": ((128, 2, 4, 128, 2, 4), "f8", lambda a: a[:, 0, :, :, 0]),
    TINY: ((16, 16), "f8", lambda a: a[:, 0]),
}
STATEMENTS = {
    "dtpack": "pack(x, out=out)",
    "numpy": "copyto(out, x)",
    "dtpack on tensors": "pack(tensor, out=out_tensor)",
    "torch": "out_tensor.copy_(tensor)",
}


def race(x: np.ndarray) -> dict[str, float]:
    """Each contender's best seconds a call, over interleaved rounds on the same memory."""
    out = np.empty(x.shape, x.dtype)
    names = {"pack": dtpack.pack, "copyto": np.copyto, "x": x, "out": out}
    contenders = ["dtpack", "numpy"]
    if min(x.strides) >= 0:  # PyTorch has no negative strides.
        names |= {"tensor": torch.from_numpy(x), "out_tensor": torch.from_numpy(out)}
        contenders = list(STATEMENTS)
    timers = {name: timeit.Timer(STATEMENTS[name], globals=names) for name in contenders}
    calls = {}
    for name, timer in timers.items():
        out.fill(0)
        timer.timeit(1)
        assert np.array_equal(out, x), name
        calls[name] = max(2, round(3 * ROUND_SECONDS / timer.timeit(3)))
    best = dict.fromkeys(timers, float("inf"))
    for _ in range(ROUNDS):
        for name, timer in timers.items():
            best[name] = min(best[name], timer.timeit(calls[name]) / calls[name])
    return best


def main(chosen: list[str]) -> int:
    if unknown := set(chosen) - set(WORKLOADS):
        sys.exit(f"no workload is called {unknown.pop()}; there are {', '.join(WORKLOADS)}")
    torch.set_num_threads(1)
    print(f"NumPy {np.__version__}, PyTorch {torch.__version__}. Microseconds a call, and dtpack's")
    print("speed as a multiple of the faster peer's, on NumPy arrays and on tensors.")
    print(f"{'':14}", *(f"{name:>{max(len(name), 9)}}" for name in STATEMENTS), " arrays tensors")
    ratios: dict[str, list[float]] = {"dtpack": [], "dtpack on tensors": []}
    is_met = True
    for workload in chosen or WORKLOADS:
        shape, dtype, select = WORKLOADS[workload]
        best = race(select(np.random.default_rng(0).integers(1, 250, shape, "u1").astype(dtype)))
        peer = min(best["numpy"], best.get("torch", best["numpy"]))
        row = [f"{best.get(name, np.nan) * 1e6:{max(len(name), 9)}.2f}" for name in STATEMENTS]
        print(f"{workload:14}", *row, *(f"{peer / best.get(name, np.nan):7.2f}" for name in ratios))
        if workload == TINY:
            cost = best["dtpack"] / best["numpy"]
            print(
                f"A tiny view costs {cost:.2f} times numpy.copyto (target: under {MAX_TINY_COST})"
            )
            is_met &= cost < MAX_TINY_COST
            continue
        for name in ratios.keys() & best.keys():
            ratios[name].append(peer / best[name])
    for name, each in ratios.items():
        if each:
            mean = statistics.geometric_mean(each)
            print(
                f"{name}: geometric mean {mean:.2f} (target {MIN_MEAN_RATIO}), "
                f"lowest {min(each):.2f} (target {MIN_RATIO})"
            )
            is_met &= mean >= MIN_MEAN_RATIO and min(each) >= MIN_RATIO
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
