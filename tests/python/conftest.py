import pytest
from hypothesis import HealthCheck, settings

# This comes before any import of dtpack, since it may put the emulator in the library's place.
from support import frameworks, views


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Run a share of each kind of check.")


def pytest_configure(config):
    settings.register_profile(
        "seeded",
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=50 if config.option.quick else 150,
        suppress_health_check=list(HealthCheck),
    )
    settings.load_profile("seeded")


def is_in_quick_share(kind, dtype):
    """Each test still meets every kind of view with two or three dtypes, and every dtype."""
    return (list(views.KINDS).index(kind) + views.DTYPES.index(dtype)) % 4 == 0


def pytest_collection_modifyitems(config, items):
    def is_wanted(parameters):
        kind = parameters.get("kind") or parameters.get("source_kind")
        framework = parameters.get("framework") or parameters.get("gpu")
        if kind == "reversed" and not framework.has_negative_strides:
            return False
        if config.option.quick and kind and "dtype" in parameters:
            return is_in_quick_share(kind, parameters["dtype"])
        return True

    items[:] = [i for i in items if not hasattr(i, "callspec") or is_wanted(i.callspec.params)]


@pytest.fixture
def many_calls(request):
    return 20_000 if request.config.option.quick else 100_000


@pytest.fixture(params=frameworks.CPU + frameworks.GPU)
def framework(request):
    return request.param


@pytest.fixture(params=frameworks.GPU)
def gpu(request):
    return request.param


@pytest.fixture(params=views.KINDS)
def source_kind(request):
    return request.param


@pytest.fixture(params=views.WRITABLE_KINDS)
def kind(request):
    return request.param


@pytest.fixture(params=views.DTYPES)
def dtype(request):
    return request.param
