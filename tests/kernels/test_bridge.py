"""The bridge between XLA and the compiled loops."""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_same, on_cpu, raises_at_run_time

import grads
import jaxops
from grads._core.points import Points
from grads._kernels.cpu.compiled import abi, bridge, launch, points
from jaxops.registry.draw import Draw

pytestmark = on_cpu

ROOT = Path(grads.__file__).parents[1]
STRUCTS = {name: x for name, x in vars(abi).items() if isinstance(x, np.dtype)}
RENAMED = {"Extension_Base": "InternalExtension", "Error_GetDetails": "Error_GetMessage"}


def layout_in_header(name):
    """The offset of each field of a struct, and its size, by C's rules on a 64-bit machine."""
    text = re.sub("//.*", "", abi.header())
    text = re.sub(r"_XLA_FFI_API_STRUCT_FIELD\(XLA_FFI_(\w+)\);", r"void* \1;", text)
    body = re.search(rf"struct XLA_FFI_(?:{name}|{RENAMED.get(name, name)}) {{(.*?)}}", text, re.S)
    fields, end = {}, 0
    for kind, field in re.findall(r"([\w *]+?) (\w+);", body[1]):
        kind = kind.strip().removeprefix("XLA_FFI_")
        if "*" in kind or kind in ("size_t", "int64_t", "TypeId"):
            size = 8
        else:
            is_struct = re.search(rf"struct XLA_FFI_{kind} {{", text)
            size = layout_in_header(kind)[1] if is_struct else 4
        end += -end % min(size, 8)
        fields[field], end = (end, size), end + size
    return fields, end + -end % 8


@pytest.mark.parametrize("name", STRUCTS)
def test_each_struct_is_laid_out_as_in_the_header_of_jaxlib(name):
    declared, _ = layout_in_header(name)
    for field, (dtype, offset) in STRUCTS[name].fields.items():
        if field != "unused":
            assert (offset, dtype.itemsize) == declared.get(field, declared.get(RENAMED.get(field)))


def test_the_constants_are_those_of_the_header():
    for name, value in {
        "Extension_Metadata": abi.METADATA_EXTENSION,
        "Error_Code_RESOURCE_EXHAUSTED": abi.RESOURCE_EXHAUSTED,
        "Error_Code_OUT_OF_RANGE": abi.OUT_OF_RANGE,
    }.items():
        assert f"XLA_FFI_{name} = {value}," in abi.header()


def refuse(name):
    raise jax.errors.JaxRuntimeError("unsupported API version")


@pytest.mark.parametrize(
    "patch", [(abi, "installed_version", lambda: (1, 0)), (bridge, "announce", refuse)]
)
def test_with_an_unknown_jaxlib_the_ops_use_the_reference_and_say_so_once(patch, monkeypatch):
    monkeypatch.setattr(*patch)
    monkeypatch.setattr(launch, "is_available", cache(launch.is_available.__wrapped__))
    add = jax.jit(lambda x, at: jaxops.index_add(x, at, 0, x))
    with pytest.warns(UserWarning, match="plain jax.numpy") as said:
        text = add.lower(np.ones(2), np.int32([0, 0])).as_text()
    assert "@jaxops_points" not in text
    assert add(np.ones(2), np.int32([0, 0])).tolist() == [3, 1]
    raises_at_run_time("holds 2", add, np.ones(2), np.int32([0, 2]))
    assert len(said) == 1


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint32", "int64", "uint64"])
@pytest.mark.parametrize("name", ["auto", "compiled", "reference"])
def test_the_message_holds_the_extreme_integers(dtype, name):
    limits = np.iinfo(dtype)
    with jax.enable_x64(True), jaxops.implementation(name):
        for bad in {limits.min, limits.max} - {0}:
            with pytest.raises(
                IndexError, match=rf"^index_select: index holds {bad}, out of range"
            ):
                jaxops.index_select(jnp.ones(3, "float32"), jnp.asarray(np.array([1, bad], dtype)))


def test_a_message_without_a_value_gets_none():
    with pytest.raises(OverflowError, match=r"use a wider dtype(\.|$)"):
        jax.vmap(lambda end: jaxops.linspace(0, end, 3, "int8"))(np.int32([300]))


def test_a_bad_index_in_any_piece_raises():
    x = jnp.ones((1000, 500), "float32")
    for row in (0, 517, 999):
        with pytest.raises(IndexError, match="holds 500"):
            jaxops.take_along_axis(x, jnp.zeros(x.shape, "int32").at[row, 9].set(500), 1)


def test_a_new_shape_compiles_no_new_kernel():
    def differentiate(shape, index_shape, axis):
        x, at = jnp.ones(shape, "float32"), jnp.zeros(index_shape, "int32")
        jax.grad(lambda x: jaxops.take_along_axis(x, at, axis).sum())(x)

    with jaxops.implementation("compiled"):
        differentiate((3, 4), (3, 2), 1)
        loaded = {*bridge._loops}
        for call in [((900, 700), (900, 700), 0), ((5, 60, 70), (5, 9, 1), 1), ((7,), (99,), 0)]:
            differentiate(*call)
    assert {*bridge._loops} == loaded


def twelve_scatters(x, at, updates):
    return [jaxops.index_add(x, at, 0, updates * k) for k in range(12)]


def scatter_operands():
    draw = Draw()
    return draw.values(3000, 32), draw.indices(3000, 20000), draw.values(20000, 32)


def test_kernels_side_by_side_and_from_several_threads_finish_with_the_same_bits():
    run, operands = jax.jit(twelve_scatters), jax.device_put(scatter_operands())
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(lambda _: jax.device_get(run(*operands)), range(16), timeout=120)
    assert_same(others, [first] * len(others))


def python(script, cwd=ROOT, **environment):
    path = os.pathsep.join([str(cwd), str(ROOT / "tests"), str(ROOT / "tests/kernels")])
    environment = {**os.environ, "PYTHONPATH": path, **environment}
    return subprocess.Popen([sys.executable, "-c", script], cwd=cwd, env=environment)


def finishes(*processes):
    try:
        return [process.wait(900) for process in processes] == [0] * len(processes)
    finally:
        for process in processes:
            process.kill()


@pytest.mark.parametrize("threads", [1, 7])
def test_the_bits_do_not_depend_on_the_number_of_threads(threads, tmp_path):
    script = f"""
import jax, numpy, test_bridge as tests
numpy.save({str(tmp_path / "sums")!r}, jax.jit(tests.twelve_scatters)(*tests.scatter_operands()))
"""
    assert finishes(python(script, PJRT_NPROC=str(threads), NPROC=str(threads)))
    here = jax.jit(twelve_scatters)(*scatter_operands())
    assert_same(np.load(tmp_path / "sums.npy"), np.stack(here))


ADD = """
import jax, jax.numpy as jnp, jaxops
add = jax.jit(lambda x, at: jaxops.index_add(x, at, 0, x))
args = jnp.ones(2, "float32"), jnp.zeros(2, "int32")
"""
RUN = ADD + "assert add(*args).tolist() == [3, 1]\n"


@pytest.mark.slow
def test_the_persistent_cache_keeps_a_checked_program(tmp_path):
    settings = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path)}
    settings["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    assert finishes(python(RUN, **settings))
    stored = {*tmp_path.iterdir()}
    assert any("lambda" in path.name for path in stored)
    assert finishes(python(RUN, **settings))
    assert {*tmp_path.iterdir()} == stored


@pytest.mark.slow
def test_a_serialised_executable_loads_once_its_function_has_been_lowered(tmp_path):
    start = f"""{ADD}
import pathlib, pickle
from jax.experimental import serialize_executable as executables
file, lowered = pathlib.Path({str(tmp_path / "add")!r}), add.lower(*args)
"""
    save = "file.write_bytes(pickle.dumps(executables.serialize(lowered.compile())))"
    load = "add = executables.deserialize_and_load(*pickle.loads(file.read_bytes()))"
    assert finishes(python(start + save))
    assert finishes(python(f"{start}{load}\nassert add(*args).tolist() == [3, 1]"))


@pytest.mark.slow
def test_two_processes_fill_the_cache_and_a_third_compiles_nothing(tmp_path):
    assert finishes(*(python(RUN, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)))
    warm = """
from grads._kernels.cpu.compiled import bridge
assert all(loop.cache_hits for loop in (bridge._handler, *bridge._loops.values()))
"""
    assert finishes(python(RUN + warm, NUMBA_CACHE_DIR=str(tmp_path)))


@pytest.mark.parametrize("name", ["scan_steps.py", "formulas.py", "exponential.py", "points.py"])
def test_an_edit_to_anything_that_a_loop_uses_retires_the_stored_kernels(name, monkeypatch):
    before, read = bridge._fingerprint(), Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read(path) + b"#" * (path.name == name))
    assert bridge._fingerprint() != before


@pytest.mark.slow
@pytest.mark.parametrize("home_is_writable", [True, False])
def test_an_install_that_takes_no_cache_works(home_is_writable, tmp_path):
    """A file where the folder would go stops even the superuser."""
    for package in ("grads", "jaxops"):
        shutil.copytree(ROOT / package, tmp_path / package, ignore=lambda *_: ["__pycache__"])
    for folder in {path.parent for path in tmp_path.rglob("*.py")}:
        (folder / "__pycache__").touch()
    if not home_is_writable:
        (tmp_path / "home").touch()
    home = {name: str(tmp_path / "home") for name in ("HOME", "XDG_CACHE_HOME")}
    assert finishes(python(RUN, tmp_path, NUMBA_CACHE_DIR="", **home))
    assert any(tmp_path.rglob("*.nbc")) == home_is_writable


@pytest.mark.slow
@pytest.mark.parametrize("setting", [{"NUMBA_BOUNDSCHECK": "1"}, {"NUMBA_CPU_NAME": "generic"}])
def test_the_properties_hold_with_bounds_checks_and_on_a_generic_cpu(setting):
    # Numba cannot raise from a C function, so a failed bounds check is an unraisable exception.
    options = ["-x", "-q", "-W", "error::pytest.PytestUnraisableExceptionWarning"]
    options += ["-p", "no:cacheprovider", "tests/kernels/test_compiled_properties.py"]
    options += ["-m", "", "-k", "float32 or half_precision or wide_indices"]
    assert finishes(python(f"import pytest; raise SystemExit(pytest.main({options}))", **setting))


@pytest.mark.slow
def test_offsets_past_two_billion_elements():
    rows, columns = 2**16 + 1, 2**15
    at = jnp.array([rows - 1, 0], "int32")
    x = jaxops.set_value(jnp.zeros((rows, columns), "int8"), np.s_[-2:, 1::2], 7)
    with jaxops.implementation("compiled"):
        x = jaxops.index_put(x, (at, at % 5), 2, accumulate=True)
        assert jaxops.index_select(x, at)[:, :4].tolist() == [[0, 9, 0, 7], [2, 0, 0, 0]]
        assert jaxops.take_along_axis(x, jnp.ones((rows, 1), "int32"), 1)[-3:, 0].tolist() == [
            0,
            7,
            9,
        ]


@pytest.mark.slow
def test_an_int32_index_into_a_longer_axis_stays_inside():
    at = Points((2**31 + 8,), (0,), [np.full(8, -(2**31), "int32")], wraps=True)
    x = jnp.zeros(at.shape, "int8")
    assert jax.jit(lambda x: points.gather(at, points.scatter(at, "add", x, x[:8] + 1)))(x)[0] == 8
