"""The results of the benchmarks, as the JSON file holds them."""

import json
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass
class Row:
    name: str
    payload_bytes: int
    rates: dict[str, float]
    """Each contender's GB/s, with dtpack first."""
    notes: dict[str, float]

    @property
    def speed(self) -> float | None:
        return next(iter(self.rates.values()), None)


@dataclass
class Run:
    """One execution of one program. Only ratios within it mean anything."""

    suite: str
    mpi: str
    machine: str
    compiler: str
    commit: str
    date: str
    rows: list[Row]

    @property
    def title(self) -> str:
        return f"{self.suite}, {self.mpi}" if self.mpi else self.suite

    def figures(self, pattern: str, figure: "Figure") -> dict[str, float]:
        """By name, for the rows that `pattern` matches and that have the figure."""
        every = {row.name: figure(row) for row in self.rows if re.match(pattern, row.name)}
        return {name: value for name, value in every.items() if value is not None}


Figure = Callable[[Row], float | None]


def times(peer: str, own: str | None = None) -> Figure:
    """How many times as fast as `peer` dtpack is, or the contender `own`."""

    def ratio(row: Row) -> float | None:
        speed = row.rates.get(own) if own else row.speed
        return speed / row.rates[peer] if speed and peer in row.rates else None

    return ratio


def times_fastest(*peers: str) -> Figure:
    """How many times as fast as the fastest of `peers` dtpack is."""
    return lambda row: times(max(peers, key=lambda peer: row.rates.get(peer, 0)))(row)


def microseconds(contender: str) -> Figure:
    """How long one of its calls takes."""
    return lambda row: row.payload_bytes / row.rates[contender] / 1e3


def slowest_of_fastest(row: Row) -> float:
    return min(row.rates.values()) / max(row.rates.values())


def note(name: str) -> Figure:
    return lambda row: row.notes.get(name)


def load(path: Path) -> list[Run]:
    runs = json.loads(path.read_text(encoding="utf-8-sig"))["runs"]
    return [Run(**run | {"rows": [Row(**row) for row in run["rows"]]}) for run in runs]


def save(runs: list[Run], path: Path) -> None:
    path.write_text(json.dumps({"runs": [asdict(run) for run in runs]}, indent=1) + "\n")
