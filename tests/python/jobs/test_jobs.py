"""What shows only in a whole job: how it ends, MPI's thread level, and more than two ranks."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def run(program: str, ranks: int = 2) -> subprocess.CompletedProcess[str]:
    command = [
        os.environ["DTPACK_TEST_CMAKE"],
        f"-DMPIEXEC={os.environ['DTPACK_TEST_MPIEXEC']}",
        f"-DRANKS={ranks}",
        f"-DPROGRAM={sys.executable}",
        f"-DARGUMENTS={HERE / 'programs.py'};{program}",
        *("-P", str(HERE.parents[1] / "support/run_ranks.cmake")),
    ]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@pytest.mark.parametrize(
    "program",
    [
        "dropped_at_exit",
        "dropped_before_finalize",
        "receives_at_exit",
        "receives_before_finalize",
        "handled_exceptions",
        "system_exit",
        "overdue_at_exit",
        "abandoned_first_collective",
        "progress_thread_at_exit",
        "one_thread",
    ],
)
def test_a_job_ends_well(program):
    job = run(program)
    assert job.returncode == 0, job.stdout
    assert "nobody waited for" not in job.stdout


def test_what_fails_at_exit_is_reported():
    job = run("failures_at_exit")
    assert job.returncode == 0, job.stdout
    assert "has 16 bytes, but the destination has 24" in job.stdout
    assert "its message had not come by the end of the job" in job.stdout


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_lone_world_under_a_launcher_of_several_ranks_is_refused(ranks):
    job = run("launchers", ranks)
    assert job.returncode == 0, job.stdout


@pytest.mark.parametrize("ranks", [3, 9])
def test_random_mistakes_on_more_ranks(ranks):
    job = run("random_mistakes", ranks)
    assert job.returncode == 0, job.stdout


def test_an_uncaught_exception_on_one_rank_lets_the_other_finalize():
    output = run("uncaught_exception").stdout
    assert "KeyError: 'nothing catches this'" in output
    assert "rank 1 of 2 passed" in output


def test_an_array_saved_on_two_ranks_loads_on_three():
    job = run("saved_on_two_ranks", 3)
    assert job.returncode == 0, job.stdout


def test_five_ranks():
    job = run("many_ranks", 5)
    assert job.returncode == 0, job.stdout


def test_seeded_patterns_on_one_to_seven_ranks():
    job = run("patterns", 7)
    assert job.returncode == 0, job.stdout
