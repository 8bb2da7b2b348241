import mistakes
import pytest


@pytest.mark.parametrize("case", [mistakes.message, mistakes.collective, mistakes.exchange])
def test_numpys_result_or_an_error(comm, framework, case, request):
    count = 100 if request.config.option.quick else 300
    is_slow = framework.name == "emulated"
    mistakes.check_cases(case, comm, framework, count // 2 if is_slow else count)
