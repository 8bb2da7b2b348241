"""Runs a program that takes Google Benchmark's options, and shows its progress."""

import json
import os
import platform
import re
import subprocess
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from tqdm import tqdm

from report.results import Row, Run

# What Google Benchmark writes of its own, beside the counters.
BOOKKEEPING = re.compile(r".*_index|repetitions|threads|iterations|real_time|cpu_time|bytes")


class BenchmarkError(Exception):
    pass


def row_of(entry: dict[str, Any]) -> Row:
    """A race's label lists its contenders, and its other counters are notes."""
    contenders = entry["label"].split("|") if "label" in entry else []
    notes = {
        name: value
        for name, value in entry.items()
        if isinstance(value, float) and name not in contenders and not BOOKKEEPING.fullmatch(name)
    }
    rates = {name: entry[name] for name in contenders}
    return Row(short_name(entry["name"]), int(entry.get("bytes", 0)), rates, notes)


def short_name(name: str) -> str:
    return name.partition("/iterations:")[0]


def output_of(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def machine(context: dict[str, Any]) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    host = f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores"
    return f"{host}, {context['GPU']}" if "GPU" in context else host


def races_of(command: list[str]) -> set[str]:
    listing = subprocess.run([*command, "--benchmark_list_tests"], capture_output=True, text=True)
    if listing.returncode != 0 and "Failed to match" not in listing.stderr:
        raise BenchmarkError(f"it did not start:\n{listing.stderr}")
    return set(re.findall(r"^\S+/\S+$", listing.stdout, re.MULTILINE))


def run_with_progress(command: list[str], races: set[str], log: Path) -> None:
    # mpiexec gives its ranks a terminal, on which they would colour the races' names.
    plain = os.environ | {"BENCHMARK_COLOR": "false"}
    with (
        log.open("w") as file,
        tqdm(total=len(races), desc=log.stem, unit="race", dynamic_ncols=True) as progress,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=plain
        ) as program,
    ):
        for line in program.stdout or ():
            file.write(line)
            if (name := line.partition(" ")[0]) in races:
                progress.set_postfix_str(short_name(name), refresh=False)
                progress.update()
    if program.returncode != 0:
        ending = "\n".join(log.read_text().splitlines()[-5:])
        raise BenchmarkError(f"it ended with status {program.returncode}; {log} ends:\n{ending}")


def measure(suite: str, command: list[str], compiler: str, log: Path) -> Run | None:
    """None if the command's filter picks no race."""
    races = races_of(command)
    if not races:
        return None
    raw = log.with_suffix(".json")
    run_with_progress([*command, f"--benchmark_out={raw}"], races, log)
    output = json.loads(raw.read_text())
    raw.unlink()
    return Run(
        suite=suite,
        mpi=re.sub(r" (v|Version: )", " ", output["context"].get("MPI", "")),
        machine=machine(output["context"]),
        compiler=output_of(compiler, "--version").partition("\n")[0],
        commit=output_of("git", "describe", "--always", "--dirty") or "unknown",
        date=datetime.now(timezone.utc).date().isoformat(),
        rows=[row_of(entry) for entry in output["benchmarks"]],
    )
