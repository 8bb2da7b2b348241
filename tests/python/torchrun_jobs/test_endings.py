"""How jobs end. They start without torchrun, which would end the other ranks when one dies."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.torchrun import environment

import dtpack

# What the first ranks print.
OUTPUTS = {
    "dead_rank": ["aborted all_reduce: rank ", "aborted recv: rank 2"],
    "dropped_send": ["", "equal"],
    "held_send": ["", "equal"],
    "receive_left_behind": [],
    "interrupted": ["interrupted"],
    "forked": ["this process was forked"] * 3,
    "second_group": ["sum 3.0"] * 3,
}
QUICK = {
    "shared_memory": ["dead_rank", "forked"],
    "gloo": ["dead_rank", "held_send", "receive_left_behind"],
}


@pytest.mark.parametrize("route", ["shared_memory", "gloo"])
@pytest.mark.parametrize("name", OUTPUTS)
def test_every_rank_ends_by_itself(name, route, tmp_path, request):
    if request.config.option.quick and name not in QUICK[route]:
        pytest.skip("not in the quick share")
    program = ["timeout", "--signal=KILL", "120", sys.executable]
    program += [Path(__file__).with_name("endings.py"), name, tmp_path / "store"]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    ranks = [
        subprocess.Popen([*program, str(rank), route], env=environment(), **options)
        for rank in range(3)
    ]
    outputs = [rank.communicate()[0] for rank in ranks]
    last = -signal.SIGKILL if name == "dead_rank" else 0
    assert [rank.returncode for rank in ranks] == [0, 0, last], outputs
    for expected, output in zip(OUTPUTS[name], outputs, strict=False):
        assert expected in output
    assert "nobody waited for" not in "".join(outputs)


def test_dtpack_torch_loads_at_its_first_use():
    program = "import dtpack, sys; assert 'torch' not in sys.modules; dtpack.torch.all_reduce"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_it_needs_a_group():
    with pytest.raises(ValueError, match=r"call torch\.distributed\.init_process_group"):
        dtpack.Comm.from_torch()
