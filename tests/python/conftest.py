import pytest
from hypothesis import HealthCheck, settings

# This comes before any import of dtpack, since it may put the emulator in the library's place.
from support import frameworks, views

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    def exists(parameters):
        is_reversed = any(value == "reversed" for key, value in parameters.items() if "kind" in key)
        framework = parameters.get("framework") or parameters.get("gpu")
        return not is_reversed or framework.has_negative_strides

    items[:] = [i for i in items if not hasattr(i, "callspec") or exists(i.callspec.params)]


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
