"""Times dtpack's moves on one thread: views beside numpy.copyto and torch.Tensor.copy_, lists
beside numpy.concatenate and torch.cat, and the spellings of a small move beside one another.

It takes those of Google Benchmark's options that scripts/bench gives, and writes the same JSON.
"""

import argparse
import json
import re
import timeit
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_map_only

import dtpack

ROUNDS = 15
ROUND_SECONDS = 0.005

# A parent's shape and dtype, and the view of it.
Layout = tuple[tuple[int, ...], str, Callable[[np.ndarray], np.ndarray]]

# The workloads that are strided views.
WORKLOADS: dict[str, Layout] = {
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
}
# Views of 128 bytes, which show the cost of a call.
TINY: dict[str, Layout] = {
    "dense": ((32,), "f4", lambda a: a),
    "column": ((16, 16), "f8", lambda a: a[:, 0]),
    "rows": ((4, 32), "f4", lambda a: a[:, 3:11]),
    "transpose": ((8, 4), "f4", lambda a: a.T),
    "box": ((6, 6, 6), "i2", lambda a: a[1:5, 1:5, 1:5]),
}
# For each move between a `view` and a `dense` array: dtpack's statement, NumPy's and PyTorch's.
MOVES = {
    "pack": ("pack(view, out=dense)", "copyto(dense, view)", "dense.copy_(view)"),
    "unpack": ("unpack(dense, view)", "copyto(view, dense)", "view.copy_(dense)"),
    "copy": ("copy(view, dense)", "copyto(dense, view)", "dense.copy_(view)"),
}

LIST_LENGTH = 400
# The fewest and the most float32 of a list's arrays, whose sizes are spread evenly in logarithm.
LIST_SIZES = {"small": (32, 32), "mixed": (8, 1024), "large": (8, 32_768)}
# An array of `n` elements. All have the same trailing dimensions, so that the peers can join them.
LIST_LAYOUTS: dict[str, Callable[[int], np.ndarray]] = {
    "dense": lambda n: np.empty(n, "f4"),
    "step": lambda n: np.empty(2 * n, "f4")[::2],
    "rows": lambda n: np.empty((n // 8, 16), "f4")[:, :8],
}
# The same between `views` and `dense`, which has been cut into `parts` of `lengths`.
LIST_MOVES = {
    "pack": ("pack(views, out=dense)", "concatenate(views, out=dense)", "cat(views, out=dense)"),
    "pack_new": ("pack(views)", "concatenate(views)", "cat(views)"),
    "unpack": (
        "unpack(dense, views)",
        "list(map(copyto, views, parts))",
        "split_with_sizes_copy(dense, lengths, out=views)",
    ),
}

# Small layouts of a 16 x 16 float64 array: a view of it, and the equal type.
SMALL: dict[str, tuple[Callable[[np.ndarray], np.ndarray], str]] = {
    "column_16": (lambda a: a[:, 0], "vector(16,1,16,float64)"),
    "rows_4x24B": (lambda a: a[:4, :3], "vector(4,3,16,float64)"),
}
# The calls that do each job, on the layout `{x}`.
JOBS = {
    "pack": {"pack": "pack({x}, out=dense)", "copy": "copy({x}, dense)"},
    "sum": {"unpack": "unpack(dense, {x}, 'sum')", "accumulate": "accumulate(dense, {x})"},
}

Seconds = dict[str, float]
# It gives the bytes of a call, and each contender's time for one.
Race = Callable[[], tuple[int, Seconds]]


def best_seconds(
    timers: dict[str, timeit.Timer], agree: Callable[[float], float] = float
) -> Seconds:
    """Each contender's best seconds a call, over interleaved rounds.

    Where there are several ranks, `agree` makes one time of theirs.
    """
    # The first calls may fault in a new buffer, and would make the rounds too short to warm it.
    calls = {
        name: max(2, round(3 * ROUND_SECONDS / agree(min(timer.repeat(5, 3)))))
        for name, timer in timers.items()
    }
    best = dict.fromkeys(timers, float("inf"))
    for _ in range(ROUNDS):
        for name, timer in timers.items():
            best[name] = min(best[name], agree(timer.timeit(calls[name])) / calls[name])
    return best


def race(
    statements: tuple[str, str, str],
    arrays: dict[str, Any],
    sources: list[np.ndarray],
    destinations: list[np.ndarray],
) -> tuple[int, Seconds]:
    """Runs the statements on `arrays`, and on tensors over the same memory.

    Without destinations, it is each statement's result that must hold the sources.
    """
    own, numpy_peer, torch_peer = statements
    names = vars(np) | vars(dtpack) | arrays
    contenders = {"dtpack": (own, names), "numpy": (numpy_peer, names)}
    if all(min(each.strides) >= 0 for each in sources):  # PyTorch has no negative strides.
        tensors = tree_map_only(np.ndarray, torch.from_numpy, arrays)
        names = vars(torch) | vars(dtpack) | tensors
        contenders |= {"dtpack_tensors": (own, names), "torch": (torch_peer, names)}

    random = np.random.default_rng(0)
    for source in sources:
        source[...] = random.integers(1, 250, source.shape, "u1")
    expected = np.concatenate(sources, axis=None)
    for name, (statement, names) in contenders.items():
        for destination in destinations:
            destination.fill(0)
        result = eval(statement, names)
        assert np.array_equal(np.concatenate(destinations or [result], axis=None), expected), name
    timers = {name: timeit.Timer(text, globals=names) for name, (text, names) in contenders.items()}
    return expected.nbytes, best_seconds(timers)


def race_view(layout: Layout, move: str) -> tuple[int, Seconds]:
    shape, dtype, select = layout
    view = select(np.ones(shape, dtype))
    dense = np.empty(view.shape, dtype)
    source, destination = (dense, view) if move == "unpack" else (view, dense)
    return race(MOVES[move], {"view": view, "dense": dense}, [source], [destination])


def race_list(sizes: str, layout: str, move: str) -> tuple[int, Seconds]:
    counts = np.random.default_rng(0).permutation(np.geomspace(*LIST_SIZES[sizes], LIST_LENGTH))
    views = [LIST_LAYOUTS[layout](round(count)) for count in counts]
    dense = np.concatenate(views)
    lengths = [len(view) for view in views]
    parts = np.split(dense, np.cumsum(lengths[:-1]))
    arrays = {"views": views, "dense": dense, "parts": parts, "lengths": lengths}
    sides = {"pack": (views, [dense]), "pack_new": (views, []), "unpack": ([dense], views)}
    return race(LIST_MOVES[move], arrays, *sides[move])


def race_spellings(layout: str, job: str) -> tuple[int, Seconds]:
    select, text = SMALL[layout]
    grid = np.empty((16, 16))
    x = select(grid)
    dense = np.empty(x.size)
    names = vars(dtpack) | {"dense": dense, "tensor": x, "type": dtpack.View(grid, text)}
    timers = {
        f"{call}_{by}": timeit.Timer(statement.format(x=by), globals=names)
        for call, statement in JOBS[job].items()
        for by in ("type", "tensor")
    }
    for name, timer in timers.items():
        grid.flat, dense[:] = range(grid.size), 1
        expected = x.flatten() + (job == "sum")
        timer.timeit(1)
        assert np.array_equal(x.ravel() if job == "sum" else dense, expected), name
    return x.nbytes, best_seconds(timers)


RACES = {
    **{f"python/{name}": partial(race_view, layout, "pack") for name, layout in WORKLOADS.items()},
    **{
        f"python_tiny/{name}/{move}": partial(race_view, TINY[name], move)
        for name, move in product(TINY, MOVES)
    },
    **{
        f"python_list/{sizes}/{layout}/{move}": partial(race_list, sizes, layout, move)
        for sizes, layout, move in product(LIST_SIZES, LIST_LAYOUTS, LIST_MOVES)
    },
    **{
        f"python_spelling/{layout}/{job}": partial(race_spellings, layout, job)
        for layout, job in product(SMALL, JOBS)
    },
}


def run_races(
    races: dict[str, Race],
    description: str | None,
    peers: str = "",
    context: dict[str, str] | None = None,
    is_reporting: bool = True,
) -> None:
    """`peers` continues the line of versions. Of several ranks, only one `is_reporting`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--benchmark_filter", type=re.compile, default=".")
    parser.add_argument("--benchmark_list_tests", action="store_true")
    parser.add_argument("--benchmark_out", type=Path)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    say = partial(print, flush=True) if is_reporting else lambda *words: None
    rows = []
    for name, run_race in races.items():
        if not arguments.benchmark_filter.search(name):
            continue
        if arguments.benchmark_list_tests:
            say(name)
            continue
        size, best = run_race()
        rates = {contender: size / seconds / 1e9 for contender, seconds in best.items()}
        say(name, *(f"{each}={rate:.3f}" for each, rate in rates.items()), "GB/s")
        rows.append({"name": name, "label": "|".join(rates), "bytes": size, **rates})
    say(f"NumPy {np.__version__}, PyTorch {torch.__version__}{peers}")
    if arguments.benchmark_out and is_reporting:
        results = {"context": context or {}, "benchmarks": rows}
        arguments.benchmark_out.write_text(json.dumps(results))


if __name__ == "__main__":
    run_races(RACES, __doc__)
