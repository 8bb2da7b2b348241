"""The GPU bundle's `run`, in a bundle whose programs are a few lines of shell each."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

PARTS = Path(__file__).parents[2] / "scripts/parts"
PROGRAMS = {
    "nvidia-smi": "exit 1",
    "ldd": "true",
    "dtpack": """
        if [ $1 = info ]; then echo 'GPU 0: Stand-in'; exit; fi
        printf 'Memory: GPU (Stand-in)\\nMPI: Open MPI, CUDA-aware\\nhalo 1.5\\nVerified: all\\n'
    """,
    "mpirun": """
        export RANKS=$2; shift 2
        for rank in $(seq 0 $((RANKS - 1))); do OMPI_COMM_WORLD_RANK=$rank "$@" || exit; done
    """,
    "gpu_bench": """
        echo 'grown/a/pack/iterations:1 and its counters'
        echo 'met     grown/a/pack  copy 0.95 >= 0.90'
        echo 'MISSED  grown/b/pack  floor 0.50 < 0.90'
        echo '1 of 2 targets met on: Stand-in'
    """,
}
NO_GPU = "echo 'GPUs:  none'; echo 'Memory: host (no GPU was found)'; echo Verified"
# A GoogleTest program with two suites, which then does what a test appends.
SUITES = """
    if [ $1 = --gtest_list_tests ]; then printf 'A.\\n  One\\nP/B.  # T\\n  Two/x\\n'; exit; fi
"""
PASSES = "echo '[  PASSED  ] 3 tests.'"
RANK_ENDS = '; echo "rank $OMPI_COMM_WORLD_RANK of $RANKS passed"'


class Bundle:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.report = folder / "report.txt"
        (folder / "bin").mkdir()
        (folder / "python").mkdir()
        (folder / "python/version").write_text("2.7\n")
        (folder / "commit").write_text("abc\n")
        shutil.copy(PARTS / "on-gpu-node.sh", folder / "run")
        for name, script in PROGRAMS.items():
            self.write(f"bin/{name}", script)

    def write(self, name: str, script: str) -> None:
        (self.folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.folder / name).chmod(0o755)

    def start(self, *arguments: str) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [self.folder / "run", "--report", self.report, *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            cwd=self.folder,
            env={"PATH": "/usr/bin:/bin", "CUDA_HOME": str(self.folder)},
        )

    def run(self, *arguments: str, status: int = 0) -> str:
        """The output, with each run of spaces as one."""
        with self.start(*arguments) as process:
            output = process.communicate(timeout=60)[0]
        assert process.returncode == status, output
        return re.sub(" +", " ", output)


@pytest.fixture
def bundle(tmp_path: Path) -> Bundle:
    return Bundle(tmp_path)


def test_it_runs_the_chosen_steps_in_their_order(bundle: Bundle) -> None:
    output = bundle.run("--races", "pack", "bench", "main")
    assert re.findall(r"^===== (\S+),", bundle.report.read_text(), re.M) == ["bench", "main"]
    assert "bench passed (1 of 2 targets met on: Stand-in)" in output
    assert "halo 1.5" in output
    assert "2 passed, 0 failed, 0 skipped" in output
    assert "MISSED grown/b/pack" in output.partition("Summary")[2]
    assert "its counters" not in output
    assert "its counters" in bundle.report.read_text()


def test_the_help_lists_the_steps_and_a_default_run_takes_them_all(bundle: Bundle) -> None:
    bundle.write("bin/dtpack", NO_GPU)
    bundle.write("bin/gpu_bench", "echo 'Skipped, because there is no GPU'")
    bundle.write("bin/gpu_mpi_bench", "echo 'Skipped, because there is no GPU'")
    for part in ("move", "comm", "ranks", "pmpi"):
        bundle.write(f"bin/{part}_test", SUITES + PASSES + RANK_ENDS)
    (bundle.folder / "lib").mkdir()
    summary = bundle.run().partition("Summary")[2]
    steps = re.findall(r"^step_(\S+)\(", (bundle.folder / "run").read_text(), re.M)
    assert all(step in bundle.run("--help") for step in steps)
    ran = list(dict.fromkeys(re.findall(r"^(\S+) .*skipped: \w", summary, re.M)))
    assert ran == [step for step in steps if step != "recompile"]
    assert "\n0 passed, 0 failed" in summary


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["bnech"], "no step or option 'bnech'"),
        (["--seconds", "1.5"], "positive whole number"),
        (["--races"], "--races needs a value"),
        (["--source", "bin"], "not a checkout"),
    ],
)
def test_bad_arguments_keep_the_last_report(
    bundle: Bundle, arguments: list[str], reason: str
) -> None:
    bundle.report.write_text("earlier")
    assert reason in bundle.run(*arguments, status=2)
    assert bundle.report.read_text() == "earlier"


def test_a_crash_ends_only_its_suite_and_shows_its_last_lines(bundle: Bundle) -> None:
    crashes = "case $1 in *-:P/B.*) seq 1001 1100; kill -SEGV $$;; esac; "
    bundle.write("bin/move_test", SUITES + crashes + PASSES)
    output = bundle.run("moves", status=1)
    assert "moves A FAILED: exit code 139" in output
    assert "| 1100" in output
    assert "| 1001" not in output
    assert "moves P/B passed (3 cases passed, 0 skipped)" in output


@pytest.mark.parametrize(
    ("script", "verdict"),
    [
        (PASSES + RANK_ENDS, "passed"),
        (PASSES, "FAILED: a rank ended early"),
        ("true", "FAILED: no case ran"),
        (f"echo 'no GPU'; {PASSES}{RANK_ENDS}", "FAILED: it did not use the GPU"),
        (f"echo 'MPI is not CUDA-aware'; {PASSES}{RANK_ENDS}", "FAILED: Open MPI did not turn"),
        (
            "printf 'a.cpp:1: Skipped\\none GPU only\\n[  SKIPPED ] 2 tests\\n'" + RANK_ENDS,
            "skipped: one GPU only",
        ),
    ],
)
def test_exiting_well_is_not_yet_passing(bundle: Bundle, script: str, verdict: str) -> None:
    bundle.write("bin/comm_test", SUITES + script)
    assert f"messages A {verdict}" in bundle.run("messages", status=verdict.startswith("FAILED"))


def test_a_card_that_dtpack_cannot_use_fails_every_run(bundle: Bundle) -> None:
    bundle.write("bin/dtpack", NO_GPU)
    bundle.write("bin/nvidia-smi", "echo 'GPU 0: Stand-in (UUID: 1)'")
    output = bundle.run("main", status=1)
    assert "info FAILED: dtpack cannot use GPU 0: Stand-in" in output
    assert "main skipped: no GPU" in output


def test_steps_still_try_a_gpu_on_which_the_kernels_fail(bundle: Bundle) -> None:
    bundle.write("bin/dtpack", "echo 'GPU 0 is not usable: wrong bytes'; [ $# = 1 ] || exit 3")
    bundle.write("bin/compute-sanitizer", "echo 'Invalid write'; exit 1")
    bundle.write("bin/move_test", SUITES)
    output = bundle.run("memcheck", status=1)
    assert "info FAILED: GPU 0 is not usable: wrong bytes" in output
    assert "| Invalid write" in output


def test_the_recompiled_code_says_whether_there_is_a_gpu(bundle: Bundle) -> None:
    bundle.write("new", PROGRAMS["dtpack"])
    bundle.write("bin/dtpack", "echo 'GPU 0 is not usable: no kernel image'; exit 3")
    bundle.write("recompile", "mv new bin/dtpack")
    assert "2 passed, 0 failed, 0 skipped" in bundle.run("recompile", "main")


def test_a_step_says_what_the_node_lacks(bundle: Bundle) -> None:
    bundle.write("bin/ldd", "echo 'libnccl.so.2 => not found'")
    bundle.write("bin/gpu_bench", "echo grown/a/pack/iterations:1/manual_time")
    bundle.write("bin/ncu", "echo '==ERROR== ERR_NVGPUCTRPERM'; exit 1")
    output = bundle.run("nccl", "cupy", "ncu")
    assert "nccl skipped: this node has no libnccl.so.2" in output
    assert "cupy skipped: it needs Python 2.7" in output
    assert "ncu grown/a/pack skipped: this node does not allow it (ERR_NVGPUCTRPERM)" in output
    assert "0 passed, 0 failed, 3 skipped" in output


def test_two_ranks_on_one_gpu_are_two_hosts_to_nccl(bundle: Bundle) -> None:
    says_where = 'echo "$NCCL_HOSTID on $CUDA_VISIBLE_DEVICES by $NCCL_SOCKET_IFNAME"; '
    bundle.write("bin/ranks_test", SUITES + says_where + PASSES + RANK_ENDS)
    assert "2 passed, 0 failed" in bundle.run("nccl-one-gpu")
    assert re.findall(r"(\w+) on 0 by lo", bundle.report.read_text()) == ["rank0", "rank1"] * 2


def with_pytorch(bundle: Bundle, gpus: int) -> None:
    """Its Python lacks nothing, and prints what a benchmark and pytest would."""
    script = f"""
        case "$*" in
          *find_spec*) ;;
          *device_count*) echo {gpus} ;;
          *) printf 'a dtpack=1 GB/s\\nNumPy 2, PyTorch 2\\n3 passed in 1s\\n' ;;
        esac
    """
    bundle.write("bin/python3", script)
    shutil.copytree(PARTS.parents[1] / "examples", bundle.folder / "source/examples")


def test_one_gpu_does_not_pass_for_several(bundle: Bundle) -> None:
    with_pytorch(bundle, gpus=1)
    output = bundle.run("bench-torchrun", "torchrun", "examples")
    assert "bench-torchrun reshard on 1 passed (on one GPU nothing travels" in output
    assert "torchrun on two ranks of one GPU passed" in output
    assert "examples process_group on 1 passed" in output
    assert "examples paged_kv_transfer on 3 skipped: PyTorch has 1 GPUs for its 3 ranks" in output


def test_each_gpu_gets_a_rank_of_torchrun(bundle: Bundle) -> None:
    with_pytorch(bundle, gpus=6)
    output = bundle.run("bench-torchrun", "torchrun", "examples")
    assert re.search(
        r"torchrun\.py 4 \S+reshard_bench\.py --device cuda", bundle.report.read_text()
    )
    assert "examples process_group on 6 passed" in output
    assert "one GPU" not in output
    assert "0 failed, 0 skipped" in output


def test_a_pytorch_without_cuda_passes_no_benchmark_or_example(bundle: Bundle) -> None:
    with_pytorch(bundle, gpus=0)
    assert "\n0 passed, 0 failed" in bundle.run("bench-torchrun", "examples")


HANGS = "echo 'MISSED  grown/a/pack'; exec sleep 100"


def test_the_time_limit_loses_no_verdict(bundle: Bundle) -> None:
    bundle.write("bin/gpu_bench", HANGS)
    output = bundle.run("--seconds", "3", "--races", "a", "bench", "main")
    assert "MISSED grown/a/pack" in output.partition("Summary")[2]
    assert "0 passed, 0 failed, 2 skipped" in output
    assert output.endswith("run bench main\n")


def test_a_job_that_passes_its_own_limit_fails(bundle: Bundle) -> None:
    run = bundle.folder / "run"
    run.write_text(run.read_text().replace("small:45", "small:1"))
    bundle.write("bin/gpu_bench", f"case $1 in *small*) {HANGS};; esac\n{PROGRAMS['gpu_bench']}")
    output = bundle.run("bench", status=1)
    assert "bench small FAILED: killed, or stopped at its limit of 1 s" in output
    assert "2 passed, 1 failed" in output


def test_a_verdict_shows_at_once_and_survives_a_signal(bundle: Bundle) -> None:
    bundle.write("bin/gpu_bench", HANGS)
    with bundle.start("bench", "main") as process:
        assert any(line.startswith("MISSED") for line in process.stdout or ())
        process.terminate()
        assert process.wait(timeout=30) == 1
    early, _, summary = bundle.report.read_text().partition("Summary")
    assert "MISSED  grown/a/pack" in early
    assert "the run was interrupted" in summary
    assert summary.endswith("run bench main\n")


@pytest.mark.parametrize(
    ("script", "verdict"),
    [
        ('echo "Took $1"', "passed"),
        ("echo error; exit 1", "FAILED"),
        ("echo 'no nvcc'; exit 77", "skipped: no nvcc"),
    ],
)
def test_old_code_is_never_measured_as_new(bundle: Bundle, script: str, verdict: str) -> None:
    bundle.write("recompile", script)
    (bundle.folder / "checkout/kernels").mkdir(parents=True)
    output = bundle.run("--source", "checkout", "main", status=verdict != "passed")
    assert f"recompile {verdict}" in output
    assert ("Took checkout" in output) == ("main passed" in output) == (verdict == "passed")
