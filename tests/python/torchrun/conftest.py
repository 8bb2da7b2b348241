"""These tests run on four ranks at once: torchrun --nproc-per-node 4 -m pytest THIS_FOLDER"""

import os
from datetime import timedelta

import pytest
import torch.distributed as dist

RANK = int(os.environ["RANK"])


@pytest.fixture(scope="session", autouse=True)
def world():
    dist.init_process_group("gloo", timeout=timedelta(seconds=200))
    assert dist.get_world_size() == 4, __doc__
    yield
    dist.barrier()
    dist.destroy_process_group()


def pytest_collection_modifyitems(config):
    if RANK > 0:  # One list of the cases is enough.
        config.pluginmanager.get_plugin("terminalreporter").reportchars = "fE"


def pytest_runtest_logreport(report):
    if report.failed:  # The other ranks may be waiting for this one, and torchrun now ends them.
        print(f"\nFAILED {report.nodeid} on rank {RANK}\n{report.longreprtext}", flush=True)
        os._exit(1)
