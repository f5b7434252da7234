import gc
import os

import hypothesis
import jax
import pytest
from jax.experimental.compilation_cache import compilation_cache

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # processes share a GPU
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_numpy_rank_promotion", "raise")
gc.set_threshold(50_000)  # tracing makes many objects and few cycles

# The oldest XLA still has a second code generator, which is three times as quick to run.
HAS_QUICK_EMITTERS = jax.__version__ == "0.10.2"
GIVEN_FLAGS = os.environ.get("XLA_FLAGS", "")


def _compile_quickly(is_quick):
    jax.config.update("jax_disable_most_optimizations", is_quick)
    if HAS_QUICK_EMITTERS:  # the reset has XLA read its flags for each program, not once
        emitters = f"--xla_cpu_use_fusion_emitters={str(not is_quick).lower()}"
        whole = "--xla_cpu_parallel_codegen_split_count=1"  # small programs lose by being split
        os.environ["XLA_FLAGS"] = f"{GIVEN_FLAGS} --xla_flags_reset=true {emitters} {whole}"


_compile_quickly(False)

_common = {"deadline": None, "database": None, "suppress_health_check": hypothesis.HealthCheck}
hypothesis.settings.register_profile("quick", max_examples=20, derandomize=True, **_common)
hypothesis.settings.register_profile("thorough", max_examples=300, **_common)
hypothesis.settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="session")
def _compile_each_program_once(pytestconfig, tmp_path_factory):
    """Tests and workers share executables; JAX_COMPILATION_CACHE_DIR makes whole runs do so."""
    if not jax.config.jax_compilation_cache_dir:
        own = tmp_path_factory.getbasetemp()
        shared = own.parent if hasattr(pytestconfig, "workerinput") else own
        jax.config.update("jax_compilation_cache_dir", str(shared / "executables"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    compilation_cache.reset_cache()  # a module may have compiled something as it was collected


@pytest.fixture(scope="module")
def quick_compiler():
    """XLA rewrites, fuses and partitions as usual, but does not optimise the machine code."""
    _compile_quickly(True)
    yield
    _compile_quickly(False)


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
