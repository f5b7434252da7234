import hypothesis
import jax
import pytest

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


def pytest_collection_modifyitems(items):
    """The longest test starts first, so that the other worker has the rest to do meanwhile."""
    items.sort(key=lambda item: "wheel" not in item.name)
