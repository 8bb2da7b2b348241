"""Times an unchanged MPI program with and without the preloaded interposer, in turn.

Without arguments, the program prints the names of its races. Given some of them, it runs and checks
those, and prints `round NAME BYTES SECONDS` for each of their timed rounds.

A shared machine is slower by half for seconds at a time, so no single pair of launches means much.
But its best speed is sharp, and a race is launched until each contender has met that several times.
MPI alone runs as two contenders, whose ratio shows the noise that remains.

It takes those of Google Benchmark's options that scripts/bench gives, and writes the same JSON.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

CONTENDERS = ("pmpi", "MPI", "MPI_again")
MIN_LAUNCHES = 10
# A contender's time is the median of so many of its fastest launches.
FASTEST = 5
# It is settled when they differ by no more than this.
SPREAD = 1.03

Launch = Callable[[str, list[str]], str]
"""Runs the program as a contender, with the names of some races, and gives what it printed."""


@dataclass
class Race:
    name: str
    payload_bytes: int = 0
    launches: dict[str, list[float]] = field(default_factory=dict)
    """For each contender, the seconds of each launch's best round."""

    def fastest(self, contender: str) -> list[float]:
        return sorted(self.launches[contender])[:FASTEST]

    def is_settled(self) -> bool:
        return all(max(each) <= SPREAD * min(each) for each in map(self.fastest, CONTENDERS))

    def rates(self) -> dict[str, float]:
        """In GB/s."""
        return {each: self.payload_bytes / median(self.fastest(each)) / 1e9 for each in CONTENDERS}

    def note_launch(self, contender: str, output: str) -> None:
        pattern = rf"^ *round +{re.escape(self.name)} +(\d+) +(\S+)"
        rounds = re.findall(pattern, output, re.MULTILINE)
        if not rounds:
            sys.exit(f"the program printed no round of {self.name}:\n{output}")
        self.payload_bytes = int(rounds[0][0])
        self.launches.setdefault(contender, []).append(min(float(each) for _, each in rounds))


def run_races(names: list[str], launch: Launch, max_launches: int) -> Iterator[Race]:
    """Gives each race as it settles, or runs out of launches."""
    races = [Race(name) for name in names]
    for launches in range(1, max_launches + 1):
        if not races:
            return
        turn = launches % len(CONTENDERS)
        for contender in CONTENDERS[turn:] + CONTENDERS[:turn]:
            output = launch(contender, [race.name for race in races])
            for race in races:
                race.note_launch(contender, output)
        if launches >= MIN_LAUNCHES:
            yield from filter(Race.is_settled, races)
            races = [race for race in races if not race.is_settled()]
    yield from races


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("interposer", type=Path)
    parser.add_argument("program", type=Path)
    parser.add_argument("--launcher", type=shlex.split, default="mpiexec -n 2")
    parser.add_argument("--mpi", default="", help="its name in the report")
    parser.add_argument("--max_launches", type=int, default=60, help="of each contender")
    parser.add_argument("--benchmark_filter", type=re.compile, default=".")
    parser.add_argument("--benchmark_list_tests", action="store_true")
    parser.add_argument("--benchmark_out", type=Path)
    options = parser.parse_args()
    if options.max_launches < 1:
        parser.error("--max_launches must be at least 1")
    return options


def main() -> None:
    options = read_options()
    preload = f"LD_PRELOAD={options.interposer.resolve()}"

    def run(settings: list[str], names: list[str]) -> subprocess.CompletedProcess[str]:
        command = [*options.launcher, "env", *settings, options.program.resolve(), *names]
        ended = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if ended.returncode != 0:
            sys.exit(f"{options.program} ended with status {ended.returncode}:\n{ended.stderr}")
        return ended

    def launch(contender: str, names: list[str]) -> str:
        return run([preload] if contender == "pmpi" else [], names).stdout

    # A library that cannot be preloaded is passed over, and every ratio would then be 1.
    listing = run([preload, "DTPACK_STATS=1"], [])
    if "dtpack: handled=" not in listing.stderr:
        sys.exit(f"{options.interposer} did not see the program's calls:\n{listing.stderr}")
    names = list(filter(options.benchmark_filter.search, listing.stdout.split()))
    if options.benchmark_list_tests:
        print("\n".join(names))
        return

    rows = {}
    for race in run_races(names, launch, options.max_launches):
        rates = race.rates()
        print(
            f"{race.name:32} x MPI {rates['pmpi'] / rates['MPI']:.3f}",
            f" MPI again {rates['MPI_again'] / rates['MPI']:.3f}",
            f" {len(race.launches['MPI'])} launches{'' if race.is_settled() else ', unsettled'}",
            flush=True,
        )
        label = "|".join(rates)
        rows[race.name] = {"name": race.name, "label": label, "bytes": race.payload_bytes, **rates}
    if options.benchmark_out:
        results = {"context": {"MPI": options.mpi}, "benchmarks": [rows[name] for name in names]}
        options.benchmark_out.write_text(json.dumps(results))


if __name__ == "__main__":
    main()
