"""The arithmetic of scripts/bench, on results small enough to work out by hand."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest

from report import chart, measure, results, tables, targets, with_and_without


def row(name, notes=None, **rates):
    return {"name": name, "payload_bytes": 8, "rates": rates, "notes": notes or {}}


def run(mpi, *rows):
    about = {"machine": "a <CPU>", "compiler": "c++", "commit": "abc", "date": "2026-01-01"}
    return {"suite": "host", "mpi": mpi, **about, "rows": rows}


MEMORY = {"dtpack_peak_MiB": 20, "MPI_peak_MiB": 10, "dtpack_kept_MiB": 0, "MPI_kept_MiB": 1}
FIRST = run(
    "One 5",
    row("workload/a/pack", dtpack=8, loop=8, MPI=1),
    row("workload/a/unpack", dtpack=2, loop=0.5, MPI=2.5),
    row("transpose/cached/1B/ji/4x4/pack", dtpack=2.999, memcpy=10),
    row("transpose/cached/1B/ji/3x5/pack", dtpack=9, memcpy=10),
    row("small/b/pack", dtpack=3, MPI=1),
    row("small/b/unpack", dtpack=1, MPI=1),
    row("spelling/b/sum", by_type=5, by_tensor=3, by_copy=4),
    row("build/c", MEMORY, dtpack=2, MPI=1),
    row("growth/large/a", dtpack=3, dtpack_tenth=4, memcpy=5, memcpy_tenth=10),
    row("threads/a/pack", dtpack=7, dtpack_one=4, memcpy=18, memcpy_one=10),
    row("threads/a/unpack", dtpack=4, dtpack_one=4, memcpy=15, memcpy_one=10),
)
SECOND = run("Two 5", row("workload/a/pack", dtpack=6, loop=1, MPI=2))


@pytest.fixture
def runs(tmp_path):
    path = tmp_path / "results.json"
    path.write_text(json.dumps({"runs": [FIRST, SECOND]}))
    return results.load(path)


@pytest.mark.parametrize(
    ("text", "figure", "outcome"),
    [
        ("workloads, times MPI", 6.4**0.5, "missed"),
        ("workloads, times the plain loop", 2, "met"),
        ("each workload", 0.8, "missed"),
        ("cached transposes", (0.2999 * 0.9) ** 0.5, "missed"),
        ("each cached transpose", 0.2999, "missed"),
        ("each large transpose", None, "not measured"),
        ("each small pack", 3, "met"),
        ("a small move's slowest", 0.6, "missed"),
        ("MPI's peak", 0.5, "missed"),
        ("MPI's kept", 256, "met"),
        ("memcpy's cost", 1.5, "met"),
        ("two threads", 1.75, "met"),
    ],
)
def test_verdict(runs, text, figure, outcome):
    [verdict] = [each for each in targets.verdicts(runs[0]) if each.target.text.startswith(text)]
    assert (verdict.figure, verdict.outcome) == (pytest.approx(figure), outcome)


def test_the_agreement_is_held_to_a_goal_for_each_kind_of_call(runs):
    runs[0].suite = "two-ranks"
    runs[0].rows = [
        results.Row(name, 8000, rates, {})
        for name, rates in {
            "dense/8B": {"dtpack": 7, "MPI": 10},
            "collective/all_reduce/8B": {"dtpack": 3, "no_agreement": 4},
            # 4 microseconds, against 1 and 2.
            "collective/broadcast/8B": {"dtpack": 2, "no_agreement": 8, "round_trip": 4},
            "collective/gather/4KiB": {"dtpack": 2, "no_agreement": 2, "round_trip": 2},
            "collective/gather/64KiB": {"dtpack": 99, "no_agreement": 100, "round_trip": 400},
            "collective/all_gather/16MiB": {"dtpack": 96, "no_agreement": 100},
        }.items()
    ]
    assert [(each.figure, each.outcome) for each in targets.verdicts(runs[0])[-5:]] == [
        (0.7, "missed"),
        (0.75, "met"),
        (0.75, "missed"),
        (0.96, "met"),
        (None, "not measured"),
    ]
    assert "| broadcast/8B | 4.00 | 0.25 |" in tables.group_table("collective", runs[:1])


def test_a_halo_meets_its_fastest_peer_and_planning_the_longer_allowance(runs):
    halo = {"dtpack": 6, "MPI": 1, "MPI_sweeps": 3, "by_hand": 2, "by_hand_sweeps": 5}
    runs[0].suite = "two-ranks"
    runs[0].rows = [
        results.Row("halo/a", 8000, halo, {}),
        # 50 ms against 10 ms, and 200 ms against 800 ms.
        results.Row("planning/small", 10**8, {"dtpack": 2, "ten_runs": 10}, {}),
        results.Row("planning/large", 10**8, {"dtpack": 0.5, "ten_runs": 0.125}, {}),
        results.Row("memory/redistribute", 0, {}, {"growth_MiB": 128}),
    ]
    verdicts = {each.target.races: each for each in targets.verdicts(runs[0])}
    assert (verdicts["halo/"].figure, verdicts["halo/"].outcome) == (1.2, "missed")
    assert verdicts["planning/"].detail == "lowest is planning/small; 2 of 2 reach it, mean 2.83"
    assert verdicts["memory/(redistribute|dispatch)"].figure == 0.5
    assert "| a | 1.33 | 2.00 | 1.20 |" in tables.group_table("halo", runs[:1])


def test_the_routes_between_ranks_are_held_to_their_own_goals(runs):
    runs[0].suite = "two-ranks"
    runs[0].rows = [
        results.Row(name, 8000, rates, {})
        for name, rates in {
            "two_way/face_32_x": {"dtpack": 2, "MPI": 2, "by_hand": 1, "no_shared_memory": 1},
            "two_way/transpose_128": {"dtpack": 9, "MPI": 1, "no_shared_memory": 2},
            "all_reduce/column_16": {"dtpack": 3, "MPI": 4, "no_shared_memory": 4},
            "group/whole_halo_32": {"dtpack": 19, "MPI": 20},
        }.items()
    ]
    verdicts = {each.target.text: (each.figure, each.outcome) for each in targets.verdicts(runs[0])}
    assert verdicts["Exchange two-way, times MPI"] == (pytest.approx(3), "met")
    assert verdicts["halos, rows and pages two-way, times MPI"] == (1, "missed")
    assert verdicts["each of those, times MPI"] == (0.75, "missed")
    assert verdicts["each Exchange without shared memory, times MPI"] == (0.5, "missed")
    assert verdicts["each strided collective without it, times MPI"] == (1, "met")
    assert verdicts["each message, times MPI"] == (0.95, "met")
    assert "| face_32_x | 2.00 | 1.00 | 2.00 | 0.50 |" in tables.group_table("two_way", runs[:1])


def test_the_sweep_is_held_to_a_goal_for_each_kind_of_race(runs):
    runs[0].suite = "interposer-sweep"
    runs[0].rows = [
        results.Row(name, 8000, {"pmpi": ratio, "MPI": 1}, {})
        for name, ratio in {
            "sweep/Isend/transposed/both/2MiB": 1.5,
            "sweep/Isend/face/send/64B": 0.85,
            "sweep/Ibcast/transposed/send/2MiB": 8,
            "sweep/Ibcast/transposed/send/4KiB": 1,
            "sweep/Gatherv_init/transposed/recv/2MiB": 2,
            "once/new/face/4KiB": 0.95,
            "once/same/face/256KiB": 0.8,
        }.items()
    ]
    figures = [each.figure for each in targets.verdicts(runs[0])]
    assert figures == pytest.approx([0.85, 0.95, 0.8, 4, 2])
    assert "| Isend | 0.85 |" in tables.group_table("sweep", runs[:1])


def test_noise_counts_against_a_run_in_either_direction(runs):
    runs[0].suite = "scalapack"
    runs[0].rows = [
        results.Row("scalapack/LU/1x2/200", 8, {"pmpi": 96, "MPI": 96, "MPI_again": 100}, {}),
        results.Row("scalapack/QR/1x2/200", 8, {"pmpi": 98, "MPI": 100, "MPI_again": 99}, {}),
    ]
    outcomes = [(each.figure, each.outcome) for each in targets.verdicts(runs[0])]
    assert outcomes == [(0.98, "met"), (0.96, "missed")]


def test_a_race_is_launched_until_each_contender_has_met_its_best_speed_often():
    launches = Counter()

    def launch(contender, names):
        launches[contender] += 1
        number = launches[contender]
        seconds = {
            "a/steady": 2 if contender == "pmpi" else 1,
            "a/disturbed": 1.6 if contender == "MPI" and number % 3 else 1,
            "a/drifting": number,
        }
        return "".join(f"round {n} 8 9e9\n round {n}  8  {seconds[n]:E}\n" for n in names)

    races = with_and_without.run_races(["a/drifting", "a/disturbed", "a/steady"], launch, 20)
    assert [
        (
            race.name,
            len(race.launches["MPI"]),
            race.is_settled(),
            race.rates()["pmpi"] / race.rates()["MPI"],
        )
        for race in races
    ] == [("a/steady", 10, True, 0.5), ("a/disturbed", 15, True, 1), ("a/drifting", 20, False, 1)]


def test_an_interposer_that_is_not_loaded_gives_no_ratio(tmp_path):
    command = [sys.executable, with_and_without.__file__, "--launcher=", tmp_path / "absent.so"]
    ended = subprocess.run([*command, shutil.which("id")], capture_output=True, text=True)
    assert ended.returncode == 1
    assert "absent.so did not see the program's calls" in ended.stderr


def test_a_gpu_race_is_held_to_the_goal_that_it_states(runs):
    runs[0].suite = "gpu"
    runs[0].rows = [
        results.Row("grown/a", 8, {"dtpack": 88, "copy": 100}, {"target x copy": 0.85}),
        results.Row("grown/ab", 8, {"dtpack": 87, "copy": 100}, {"target x copy": 0.9}),
    ]
    outcomes = [(each.figure, each.outcome) for each in targets.verdicts(runs[0])]
    assert outcomes == [(0.88, "met"), (0.87, "missed")]


def test_a_near_miss_is_not_rounded_up_to_the_goal(runs):
    assert "| 0.30 | 0.29 | missed | lowest is transpose/cached/1B/ji/4x4/pack; 1 of 2" in (
        tables.target_table(runs[0])
    )


def test_each_ratio_in_a_table_is_from_one_run(runs):
    lines = tables.group_table("workload", runs).splitlines()
    assert lines[0].split(" | ")[4].endswith("Two 5")
    assert lines[2] == "| a | 8.00 | 1.00 | 8.00 | 3.00 | 2.00 | 4.00 | 0.80 |"
    assert "| cached/1B | 0.30 |" in tables.group_table("transpose", runs[:1])


def test_a_row_keeps_contenders_in_order_and_other_counters_as_notes():
    entry = {"name": "a/b/iterations:1/manual_time", "iterations": 1, "real_time": 2.0}
    entry |= {"MPI": 1.0, "bytes": 8.0, "peak": 5.0, "pmpi": 3.0, "label": "pmpi|MPI"}
    made = measure.row_of(entry)
    assert made == results.Row("a/b", 8, {"pmpi": 3, "MPI": 1}, {"peak": 5})
    assert made.speed == 3


def test_a_program_that_fails_gives_no_results(tmp_path):
    program = "import sys; print('a/b'); sys.exit(0 if 'list' in sys.argv[1] else 'FAILED a/b')"
    with pytest.raises(measure.BenchmarkError, match="FAILED a/b"):
        measure.measure("host", [sys.executable, "-c", program], "c++", tmp_path / "host.log")


def test_a_file_that_is_not_results_is_named(tmp_path):
    (tmp_path / "other.json").write_text("{}")
    command = [sys.executable, "-m", "report", tmp_path / "other.json", "show", tmp_path / "a.svg"]
    ended = subprocess.run(
        command, cwd=Path(chart.__file__).parents[1], capture_output=True, text=True
    )
    assert ended.returncode == 1
    assert "other.json is not a file of results" in ended.stderr


def test_the_chart_names_its_peers_and_machine_as_text(runs, tmp_path):
    assert chart.series_of(runs, "pack")["Two 5"] == {"a": 3, chart.MEAN: pytest.approx(3)}
    assert chart.draw(runs, tmp_path / "speed.svg")
    text = "".join(ElementTree.parse(tmp_path / "speed.svg").getroot().itertext())
    assert all(part in text for part in ("One 5", "Two 5", "a plain loop", "a <CPU>"))
    assert not chart.draw([], tmp_path / "none.svg")
