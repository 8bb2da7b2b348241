import pytest
from support.torchrun import torchrun


def test_seeded_pairs_on_meshes_of_eight_ranks(request):
    if request.config.option.quick:
        pytest.skip("eight ranks take too long to start")
    job = torchrun(8, "-m", "support.dtensors", 1000, seconds=900)
    assert job.returncode == 0, job.stdout
    assert job.stdout.count("has checked") == 8
