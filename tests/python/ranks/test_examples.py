import runpy
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[3] / "examples/python").glob("*.py"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_checks_its_own_result(example, capsys):
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out.startswith("rank ")
