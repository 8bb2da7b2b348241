"""The Markdown tables of docs/performance.md."""

import math
import re
from collections.abc import Iterable, Iterator
from statistics import geometric_mean

from report.results import (
    Figure,
    Row,
    Run,
    microseconds,
    note,
    slowest_of_fastest,
    times,
    times_fastest,
)
from report.targets import (
    HALOS_BY_DATATYPE,
    HALOS_BY_HAND,
    STATED,
    TENSORS_TIMES_TORCH,
    WITHOUT_SHARED_MEMORY,
    verdicts,
)

# A race's name gives its table, and its row and column there.
PLACE = r"[^/]+/(?P<row>.+?)(?:/(?P<column>pack|pack_new|unpack|copy|sum))?$"
# These have too many races for a row each, so a cell has the lowest of several.
SHARED_PLACES = {
    "transpose": r"transpose/(?P<row>\w+/\w+)/(?P<column>\w+)/",
    "sweep": r"sweep/(?P<row>\w+)/(?P<column>)",
}

TIMES_MPI = "\N{MULTIPLICATION SIGN} MPI"
BETWEEN_RANKS: dict[str, Figure] = {
    "GB/s": lambda row: row.speed,
    TIMES_MPI: times("MPI"),
    "\N{MULTIPLICATION SIGN} by hand": times("by_hand"),
    f"without shared memory, {TIMES_MPI}": WITHOUT_SHARED_MEMORY,
}
BESIDE_DTENSOR: dict[str, Figure] = {
    "\N{MICRO SIGN}s": microseconds("dtpack"),
    "\N{MULTIPLICATION SIGN} DTensor": times("DTensor"),
}
WITH_AND_WITHOUT: dict[str, Figure] = {
    "\N{MICRO SIGN}s": microseconds("pmpi"),
    TIMES_MPI: times("MPI"),
    "MPI again": times("MPI", own="MPI_again"),
}
FROM_PYTHON: dict[str, Figure] = {
    "\N{MULTIPLICATION SIGN} NumPy": times("numpy"),
    "tensors, \N{MULTIPLICATION SIGN} PyTorch": TENSORS_TIMES_TORCH,
}

# Where dtpack's speed over each other contender's is not what a table is about.
FIGURES: dict[str, dict[str, Figure]] = {
    "transpose": {"lowest, of memcpy": times("memcpy")},
    "spelling": {"slowest, of fastest": slowest_of_fastest},
    "python_spelling": {"slowest, of fastest": slowest_of_fastest},
    **dict.fromkeys(("python_tiny", "python_list"), FROM_PYTHON),
    "python_dispatch": {
        "\N{MICRO SIGN}s": microseconds("dtpack"),
        "\N{MULTIPLICATION SIGN} PyTorch with index add": times("torch_index_add"),
        "\N{MULTIPLICATION SIGN} PyTorch with addcmul": times("torch_addcmul"),
    },
    "sequence_parallel": {
        "\N{MICRO SIGN}s forward and backward": microseconds("dtpack"),
        "\N{MULTIPLICATION SIGN} gloo": times("gloo"),
        "\N{MULTIPLICATION SIGN} mpi4py": times("mpi4py"),
        "a local copy, \N{MULTIPLICATION SIGN} gloo": times("gloo", own="local_copy"),
    },
    "torch_redistribute": BESIDE_DTENSOR,
    "torch_reshard": BESIDE_DTENSOR
    | {"\N{MICRO SIGN}s with planning": microseconds("with_planning")},
    "python_pencil": {
        "\N{MICRO SIGN}s there and back": microseconds("dtpack"),
        "\N{MULTIPLICATION SIGN} dtFFT": times("dtFFT"),
    },
    **dict.fromkeys(
        ("one_way", "two_way", "workload_exchange", "all_reduce", "all_to_all"), BETWEEN_RANKS
    ),
    "halo": {
        "\N{MICRO SIGN}s": microseconds("dtpack"),
        TIMES_MPI: times_fastest(*HALOS_BY_DATATYPE),
        "\N{MULTIPLICATION SIGN} by hand": times_fastest(*HALOS_BY_HAND),
    },
    "pencil": BETWEEN_RANKS,
    "planning": {
        "\N{MICRO SIGN}s": microseconds("dtpack"),
        "\N{MICRO SIGN}s of ten runs": microseconds("ten_runs"),
    },
    "batch": {
        "speed, of single calls": times("single_calls"),
        "at other pointers": times("single_calls", own="at_pointers"),
    },
    "growth": {
        "speed kept": times("dtpack_tenth"),
        "kept by memcpy": times("memcpy_tenth", own="memcpy"),
    },
    "collective": {
        "\N{MICRO SIGN}s": microseconds("dtpack"),
        "\N{MULTIPLICATION SIGN} no agreement": times("no_agreement"),
        TIMES_MPI: times("MPI"),
        f"without shared memory, {TIMES_MPI}": WITHOUT_SHARED_MEMORY,
    },
    "dense": {
        "\N{MICRO SIGN}s a round trip": microseconds("dtpack"),
        TIMES_MPI: times("MPI"),
    },
    "progress": {
        "\N{MICRO SIGN}s of the transfer": microseconds("transfer"),
        "of the wait": microseconds("no_thread"),
        "with the thread": microseconds("dtpack"),
    },
    "sweep": {f"lowest, {TIMES_MPI}": times("MPI")},
    "once": {"\N{MICRO SIGN}s": microseconds("pmpi"), TIMES_MPI: times("MPI")},
    **dict.fromkeys(("scalapack", "fortran_halo"), WITH_AND_WITHOUT),
    "threads": {"gain": times("dtpack_one"), "memcpy's gain": times("memcpy_one", own="memcpy")},
}


def markdown(headings: list[str], rows: Iterable[list[str]], numbers: slice) -> str:
    rule = ["---"] * len(headings)
    rule[numbers] = ["--:"] * len(rule[numbers])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (headings, rule, *rows))


def target_table(run: Run) -> str:
    # Rounded down, so that a miss never shows the goal's own figure.
    return markdown(
        ["Target", "Goal", "Measured", "Verdict", "Detail"],
        (
            [
                each.target.text,
                f"{each.target.goal:.2f}",
                "" if each.figure is None else f"{math.floor(each.figure * 100 + 1e-9) / 100:.2f}",
                each.outcome,
                each.detail,
            ]
            for each in verdicts(run)
        ),
        numbers=slice(1, 3),
    )


def figures_of(group: str, rows: list[Row]) -> dict[str, Figure]:
    if group in FIGURES:
        return FIGURES[group]
    figures: dict[str, Figure] = {}
    for row in rows:
        if row.rates:
            figures["GB/s"] = lambda each: each.speed
        figures |= {f"\N{MULTIPLICATION SIGN} {peer}": times(peer) for peer in [*row.rates][1:]}
        figures |= {name: note(name) for name in row.notes if not name.startswith((STATED, "x "))}
    return figures


def columns_of(group: str, runs: list[Run]) -> Iterator[tuple[str, dict[str, float]]]:
    """Each heading with its races' figures: the first run's, or if it is about MPI, each run's."""
    rows = [row for row in runs[0].rows if row.name.startswith(f"{group}/")]
    for heading, figure in figures_of(group, rows).items():
        for run in runs if "MPI" in heading else runs[:1]:
            title = heading.replace("MPI", run.mpi or "MPI").replace("_", " ")
            yield title, run.figures(f"{group}/", figure)


def group_table(group: str, runs: list[Run]) -> str:
    pattern = SHARED_PLACES.get(group, PLACE)
    # By the column's two parts, and then by row.
    parts: dict[str, dict[str, dict[str, list[float]]]] = {}
    for heading, figures in columns_of(group, runs):
        for name, value in figures.items():
            if place := re.match(pattern, name):
                column = parts.setdefault(place["column"] or "", {}).setdefault(heading, {})
                column.setdefault(place["row"], []).append(value)
    columns = {
        f"{part} {heading}".strip(): {row: min(values) for row, values in column.items()}
        for part, headings in parts.items()
        for heading, column in headings.items()
    }
    labels = dict.fromkeys(row for column in columns.values() for row in column)
    rows = [
        [label, *(f"{column[label]:.2f}" if label in column else "" for column in columns.values())]
        for label in labels
    ]
    means = [
        f"{geometric_mean(column.values()):.2f}" if min(column.values()) > 0 else ""
        for column in columns.values()
    ]
    return markdown([group, *columns], [*rows, ["Geometric mean", *means]], numbers=slice(1, None))


def group_tables(runs: list[Run]) -> Iterator[str]:
    groups: dict[str, list[Run]] = {}
    for run in runs:
        for group in dict.fromkeys(row.name.partition("/")[0] for row in run.rows):
            groups.setdefault(group, []).append(run)
    return (group_table(group, its_runs) for group, its_runs in groups.items())


def document(runs: list[Run]) -> str:
    """The targets come last, where a terminal shows them."""
    sections = list(group_tables(runs))
    for run in runs:
        sections.append(
            f"### {run.title}\n\n{run.machine}; {run.compiler}; {run.commit}, {run.date}"
        )
        if verdicts(run):
            sections.append(target_table(run))
    return "\n\n".join(sections) + "\n"
