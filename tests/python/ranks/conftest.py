"""These tests run on two ranks at once: mpiexec -n 2 python -m pytest tests/python/ranks"""

import pytest
from mpi4py import MPI

import dtpack

WORLD = MPI.COMM_WORLD


@pytest.fixture(scope="session")
def comm():
    assert WORLD.size == 2, __doc__
    return dtpack.Comm(WORLD)


@pytest.fixture
def peer(comm):
    return 1 - comm.rank


def pytest_collection_modifyitems(config):
    if WORLD.rank > 0:  # One list of the cases is enough.
        config.pluginmanager.get_plugin("terminalreporter").reportchars = "fE"


def pytest_runtest_logreport(report):
    if report.failed:  # The other rank may be waiting for this one.
        print(f"\nFAILED {report.nodeid} on rank {WORLD.rank}\n{report.longreprtext}", flush=True)
        WORLD.Abort(1)


def pytest_terminal_summary(terminalreporter, exitstatus):
    if exitstatus == 0:
        terminalreporter.write_line(f"rank {WORLD.rank} of {WORLD.size} passed")
