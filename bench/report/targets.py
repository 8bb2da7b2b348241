"""The speed targets, and whether a run meets them."""

import re
from dataclasses import dataclass
from statistics import geometric_mean

from report.results import Figure, Row, Run, microseconds, slowest_of_fastest, times, times_fastest

THREAD_GAIN = 1.6
# A spelling of a small move may take 1.5 times as long as the fastest.
SPELLING = 1 / 1.5
# A GPU's race has a note of this name, and the peer's, for each of its own goals.
STATED = "target x "
EXCHANGES = "(one|two)_way/"
STRIDED_COLLECTIVES = "all_(reduce|to_all)/"
TENSORS_TIMES_TORCH = times("torch", own="dtpack_tensors")
WITHOUT_SHARED_MEMORY = times("MPI", own="no_shared_memory")
TRANSPOSING_COLLECTIVES = r"sweep/(?i:\w*(bcast|gather|scatter|alltoall)\w*)/transposed/\w+/2MiB"
HALOS_BY_DATATYPE = ("MPI", "MPI_sweeps")
HALOS_BY_HAND = ("by_hand", "by_hand_sweeps")


@dataclass(frozen=True)
class Target:
    text: str
    races: str
    """A pattern for the start of their names."""
    figure: Figure
    goal: float
    """The least that meets it."""
    is_mean: bool = False
    """Whether the geometric mean must reach the goal, or else every race."""


@dataclass(frozen=True)
class Verdict:
    target: Target
    figure: float | None
    """None if no race has it."""
    detail: str

    @property
    def outcome(self) -> str:
        if self.figure is None:
            return "not measured"
        return "met" if self.figure >= self.target.goal else "missed"


def growth_against_memcpy(row: Row) -> float:
    rates = row.rates
    return rates["dtpack"] / rates["dtpack_tenth"] / (rates["memcpy"] / rates["memcpy_tenth"])


def gain_where_memcpy_gains(row: Row) -> float | None:
    applies = row.rates["memcpy"] >= THREAD_GAIN * row.rates["memcpy_one"]
    return times("dtpack_one")(row) if applies else None


def memory_saved(kind: str) -> Figure:
    # A type that takes no new page would otherwise divide by zero.
    page = 1 / 256
    return lambda row: row.notes[f"MPI_{kind}_MiB"] / max(row.notes[f"dtpack_{kind}_MiB"], page)


def times_faster_peer(own: str) -> Figure:
    return lambda row: times(max("numpy", "torch", key=lambda n: row.rates.get(n, 0)), own)(row)


def times_with_a_round_trip(row: Row) -> float | None:
    """How many times as fast a rooted call is as one without the agreement, plus a round trip."""
    rates = row.rates
    if "round_trip" not in rates:
        return None
    return rates["dtpack"] * (1 / rates["no_agreement"] + 1 / rates["round_trip"])


def planning_allowance(row: Row) -> float | None:
    """Ten runs or 100 ms, whichever is longer, over the time that planning takes."""
    allowed, taken = microseconds("ten_runs")(row), microseconds("dtpack")(row)
    return max(allowed, 100_000) / taken if allowed and taken else None


def repeatability(row: Row) -> float:
    """The slower of two timings of MPI alone, over the faster."""
    slower, faster = sorted((row.rates["MPI"], row.rates["MPI_again"]))
    return slower / faster


def scratch_allowance(row: Row) -> float:
    """The default cap of 64 MiB over the growth of resident memory, counted as at least 1 MiB."""
    return 64 / max(row.notes["growth_MiB"], 1)


TARGETS = {
    "host": [
        Target("workloads, times MPI", "workload/", times("MPI"), 2.8, is_mean=True),
        Target("the same, further goal", "workload/", times("MPI"), 3, is_mean=True),
        Target("workloads, times the plain loop", "workload/", times("loop"), 1.45, is_mean=True),
        Target("the same, further goal", "workload/", times("loop"), 1.6, is_mean=True),
        Target("each workload, times MPI", "workload/", times("MPI"), 0.95),
        Target("each other shape in cache, times MPI", "cached/", times("MPI"), 0.95),
        Target("each other shape beyond it, times MPI", "large/", times("MPI"), 0.95),
        *(
            Target(f"{text}, of memcpy", f"transpose/{tier}/", times("memcpy"), goal, is_mean)
            for tier in ("cached", "medium", "large")
            for text, goal, is_mean in (
                (f"{tier} transposes", 0.6, True),
                (f"each {tier} transpose", 0.3, False),
            )
        ),
        Target("each small pack, times MPI_Pack", "small/.*/pack", times("MPI"), 3),
        Target("a small move's slowest spelling", "spelling/", slowest_of_fastest, SPELLING),
        Target("a Batch, times its single calls", "batch/", times("single_calls"), 1),
        Target("the same at other pointers", "batch/", times("single_calls", "at_pointers"), 1),
        Target("a sum into repeated indices, times the loop", "repeats/", times("loop"), 0.9),
        Target("building a type, times MPI", "build/", times("MPI"), 1),
        Target("MPI's peak memory for that, over ours", "build/", memory_saved("peak"), 1),
        Target("MPI's kept memory for that, over ours", "build/", memory_saved("kept"), 1),
        Target("packing in 64 KiB windows, of whole", "windows/.*/pack", times("whole"), 0.9),
        Target("memcpy's cost of 10x the payload, over ours", "growth/", growth_against_memcpy, 1),
        Target(
            "two threads, where memcpy's gain", "threads/", gain_where_memcpy_gains, THREAD_GAIN
        ),
    ],
    "two-ranks": [
        Target("Exchange two-way, times MPI", "two_way/", times("MPI"), 2.2, is_mean=True),
        Target("Exchange one way, times MPI", "one_way/", times("MPI"), 1.8, is_mean=True),
        Target(
            "halos, rows and pages two-way, times MPI",
            "two_way/(face|whole_halo|rows|pages)_",
            times("MPI"),
            1.4,
            is_mean=True,
        ),
        Target("strided all_reduce, times MPI", "all_reduce/", times("MPI"), 2.3, is_mean=True),
        Target("strided all_to_all, times MPI", "all_to_all/", times("MPI"), 2, is_mean=True),
        Target(
            "each of those, times MPI", f"{EXCHANGES}|{STRIDED_COLLECTIVES}", times("MPI"), 0.95
        ),
        Target("each dense collective, times MPI", "collective/", times("MPI"), 0.95),
        Target(
            "each Exchange without shared memory, times MPI", EXCHANGES, WITHOUT_SHARED_MEMORY, 0.9
        ),
        Target(
            "each strided collective without it, times MPI",
            STRIDED_COLLECTIVES,
            WITHOUT_SHARED_MEMORY,
            0.9,
        ),
        Target(
            "each halo of five fields, times the fastest with MPI",
            "halo/",
            times_fastest(*HALOS_BY_DATATYPE, *HALOS_BY_HAND),
            1.5,
        ),
        Target("each pencil transpose, times MPI", "pencil/", times("MPI"), 2),
        Target("ten runs or 100 ms, over each planning", "planning/", planning_allowance, 1),
        Target(
            "the scratch cap, over each pattern's memory",
            "memory/(redistribute|dispatch)",
            scratch_allowance,
            1,
        ),
        Target(
            "each message, times MPI", "(send|sendrecv|group|workload_send)/", times("MPI"), 0.9
        ),
        Target("an 8-byte ping-pong, times MPI", "dense/8B", times("MPI"), 1 / 1.25),
        Target(
            "an 8-byte all_reduce, of one without the agreement",
            "collective/all_reduce/8B",
            times("no_agreement"),
            1 / 1.4,
        ),
        Target(
            "each small rooted call, of one without it plus a round trip",
            r"collective/\w+/(8B|4KiB)",
            times_with_a_round_trip,
            1,
        ),
        Target(
            "each collective from 64 KiB on, of one without it",
            r"collective/\w+/(64KiB|\d+MiB)",
            times("no_agreement"),
            1 / 1.05,
        ),
        Target("channels_last, of contiguous", "channels_last/", times("contiguous"), 0.9),
    ],
    "progress": [
        Target("the transfer, over the wait after computing", "progress/", times("transfer"), 10),
    ],
    "interposer-sweep": [
        Target("each call, layout and size, times MPI", "sweep/", times("MPI"), 0.9),
        Target(
            "each type of up to 4 KiB that is used once, times MPI",
            r"once/.*/(\d+B|4KiB)",
            times("MPI"),
            0.9,
        ),
        Target("the same of any size", "once/", times("MPI"), 0.9),
        *(
            Target(
                f"{text} on a transposed type, times MPI",
                TRANSPOSING_COLLECTIVES,
                times("MPI"),
                3,
                is_mean,
            )
            for text, is_mean in (("collectives", True), ("each collective", False))
        ),
    ],
    "scalapack": [
        Target("each LU and QR, times MPI", "scalapack/", times("MPI"), 0.97),
        Target("each without the interposer, of itself", "scalapack/", repeatability, 0.98),
    ],
    "fortran-halo": [
        Target("each halo, times MPI", "fortran_halo/", times("MPI"), 0.95),
        Target("each without the interposer, of itself", "fortran_halo/", repeatability, 0.98),
    ],
    "python": [
        *(
            Target(f"{which} {kind}, times the faster peer", "python/", figure, goal, is_mean)
            for kind, figure in (
                ("arrays", times_faster_peer("dtpack")),
                ("tensors", times_faster_peer("dtpack_tensors")),
            )
            for which, goal, is_mean in (("all", 1.5, True), ("each of the", 0.9, False))
        ),
        Target("each tiny view, of numpy.copyto", "python_tiny/", times("numpy"), 1),
        Target("as a tensor, of Tensor.copy_", "python_tiny/", TENSORS_TIMES_TORCH, 1),
        Target("each list of 400 arrays, of numpy.concatenate", "python_list/", times("numpy"), 1),
        Target("of tensors, of torch.cat", "python_list/", TENSORS_TIMES_TORCH, 1),
        Target("a small move's slowest spelling", "python_spelling/", slowest_of_fastest, SPELLING),
    ],
    "python-ranks": [
        *(
            Target(
                f"each Dispatch of {rows:,} rows and back, times PyTorch and mpi4py",
                f"python_dispatch/{rows}_rows/",
                times_fastest("torch_index_add", "torch_addcmul"),
                goal,
            )
            for rows, goal in ((2048, 1.5), (16, 1))
        ),
        Target("each pencil transpose, times dtFFT's best", "python_pencil/", times("dtFFT"), 2),
    ],
    "resharding": [
        Target(f"each {call} of {size}, times DTensor", f"torch_{call}/{size}", times("DTensor"), 5)
        for call in ("redistribute", "reshard")
        for size in ("8MiB", "distilgpt2")
    ],
    "sequence-parallel": [
        Target(
            f"each all-to-all of {size} with its backward pass, times {peer}",
            f"sequence_parallel/{size}_",
            times(peer),
            goal,
        )
        for peer, goals in (("gloo", (4, 10)), ("mpi4py", (2, 1)))
        for size, goal in zip(("24MiB", "6KiB"), goals, strict=True)
    ],
}


def stated_targets(run: Run) -> list[Target]:
    races: dict[tuple[str, float], list[str]] = {}
    for row in run.rows:
        for name, goal in row.notes.items():
            if name.startswith(STATED):
                races.setdefault((name.removeprefix(STATED), goal), []).append(re.escape(row.name))
    return [
        Target(
            f"each race with this goal, times {peer}", f"({'|'.join(names)})$", times(peer), goal
        )
        for (peer, goal), names in races.items()
    ]


def judge(target: Target, run: Run) -> Verdict:
    figures = run.figures(target.races, target.figure)
    if not figures:
        return Verdict(target, None, "")
    mean = geometric_mean(figures.values())
    if target.is_mean:
        return Verdict(target, mean, f"geometric mean of {len(figures)}")
    lowest = min(figures, key=lambda name: figures[name])
    reached = sum(figure >= target.goal for figure in figures.values())
    detail = f"lowest is {lowest}; {reached} of {len(figures)} reach it, mean {mean:.2f}"
    return Verdict(target, figures[lowest], detail)


def verdicts(run: Run) -> list[Verdict]:
    return [judge(target, run) for target in TARGETS.get(run.suite) or stated_targets(run)]
