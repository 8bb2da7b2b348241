"""The steps of scripts/bench."""

import argparse
import sys
from pathlib import Path

from report import results, tables
from report.measure import BenchmarkError, measure


def add_run(arguments: argparse.Namespace) -> None:
    path: Path = arguments.results
    log = path.with_name(f"{arguments.name}.log")
    try:
        run = measure(arguments.suite, arguments.command, arguments.compiler, log)
    except BenchmarkError as error:
        sys.exit(f"{arguments.name}: {error}")
    if run is None:
        print(f"{arguments.name}: the filter picks none of its races", file=sys.stderr)
    else:
        results.save([*(results.load(path) if path.exists() else []), run], path)


def show(arguments: argparse.Namespace) -> None:
    from report import chart  # Importing matplotlib takes a second.

    try:
        runs = results.load(arguments.results)
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"{arguments.results} is not a file of results from scripts/bench: {error}")
    print(tables.document(runs))
    if chart.draw(runs, arguments.chart):
        print(f"The chart is {arguments.chart}", file=sys.stderr)
    else:
        print("There is no new chart, since no host workload was run", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(prog="report", description=__doc__)
    parser.add_argument("results", type=Path)
    steps = parser.add_subparsers(required=True)
    adding = steps.add_parser("add", help="run a benchmark, and add it to the results")
    for name in ("suite", "name", "compiler"):
        adding.add_argument(name)
    adding.add_argument("command", nargs=argparse.REMAINDER)
    adding.set_defaults(step=add_run)
    showing = steps.add_parser("show", help="print the tables and targets, and draw the chart")
    showing.add_argument("chart", type=Path)
    showing.set_defaults(step=show)
    arguments = parser.parse_args()
    arguments.step(arguments)


main()
