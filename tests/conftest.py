import os

import hypothesis
import jax
import pytest

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # processes share a GPU
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_numpy_rank_promotion", "raise")

_common = {"deadline": None, "database": None, "suppress_health_check": hypothesis.HealthCheck}
hypothesis.settings.register_profile("quick", max_examples=20, derandomize=True, **_common)
hypothesis.settings.register_profile("thorough", max_examples=300, **_common)
hypothesis.settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="module")
def _free_compiled_code():
    """Each executable maps memory, and a process may hold only so many maps."""
    yield
    jax.clear_caches()


@pytest.fixture
def cpu_by_default(monkeypatch):
    """Make the CPU the default device, in every thread and in child processes."""
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    before = jax.config.jax_default_device
    jax.config.update("jax_default_device", jax.devices("cpu")[0])
    yield
    jax.config.update("jax_default_device", before)


def pytest_collection_modifyitems(items):
    """The longest test starts first, so that the other worker has the rest to do meanwhile."""
    items.sort(key=lambda item: "wheel" not in item.name)
