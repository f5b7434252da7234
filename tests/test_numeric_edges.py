"""NaN and overflow where XLA's own ops get them wrong."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_same

import jaxops

both_extremes = pytest.mark.parametrize("name", ["max", "min"])


def with_nans(*shape, dtype="float32"):
    """Large enough for XLA to hand its reductions to a library; most rows hold no NaN."""
    x = np.random.default_rng(0).normal(size=shape)
    x.flat[[0, 777, x.size // 2 + 5, -1]] = np.nan
    return x.astype(jnp.dtype(dtype))


def split(x, kind):
    mesh = jax.make_mesh((4,), ("a",), (kind,), devices=jax.devices("cpu"))
    return jax.device_put(x, jax.NamedSharding(mesh, jax.P("a")))


@both_extremes
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_large_extremes_keep_nan(name, dtype):
    x, op, axes = with_nans(4, 33, 67, dtype=dtype), getattr(jaxops, name), (None, 0, 1, 2, (0, 2))
    with jax.enable_x64(dtype == "float64"):
        found = jax.jit(lambda x: [*(op(x, axis) for axis in axes), jax.vmap(op)(x)])(x)
    expected = [getattr(np, name)(x.astype(float), axis) for axis in (*axes, (1, 2))]
    assert_same([np.asarray(result, float) for result in found], expected)


@both_extremes
@pytest.mark.parametrize("kind", [None, jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit])
def test_nan_reaches_extremes_and_their_gradients_from_any_device(name, kind):
    x, op = with_nans(256, 67), partial(getattr(jaxops, name), axis=0)
    expected = getattr(np, name)(x, 0)
    placed = x if kind is None else split(x, kind)
    assert_same(op(placed), expected)
    gradient = jax.jit(jax.grad(lambda x: op(x).sum()))(placed)
    assert_same(gradient, np.where(np.isnan(expected), np.nan, x == expected))


@both_extremes
@pytest.mark.parametrize("kind", [None, jax.sharding.AxisType.Auto])
def test_scattered_extremes_keep_nan(name, kind):
    x, values = np.float32([0, np.nan, *[0] * 14]), with_nans(8192)
    index = np.arange(8192, dtype="int32") % 16
    expected = getattr(np, name)(np.vstack([x, values.reshape(-1, 16)]), 0)
    placed = [array if kind is None else split(array, kind) for array in (index, values)]
    assert_same(jaxops.put_along_axis(x, *placed, 0, f"a{name}"), expected)


@pytest.mark.parametrize("name", ["std", "var", "sin", "cos", "rsqrt"])
def test_nan_survives_the_clamps_inside_other_ops(name):
    x, op = abs(with_nans(67, 128)), getattr(jaxops, name)
    rows = jax.jit(lambda x: op(x, 1) if name in ("std", "var") else op(x).sum(1))
    assert_same(np.isnan(rows(x)), np.isnan(x).any(1))


def assert_parts_close(found, expected, dtype):
    for part in (np.real, np.imag):
        with np.errstate(over="ignore"):
            wanted = part(expected).astype(np.finfo(dtype).dtype)
        np.testing.assert_allclose(part(np.asarray(found)), wanted, rtol=6 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("dtype", "finite", "partly_infinite"),
    [
        ("complex64", [2 + 89.125j, -1 - 89.25j], [1e-30 + 150j, 2e-38 - 176j, 200j]),
        ("complex128", [2 + 710.25j, -1 - 710.5j], [1e-300 + 1400j, 2000j]),
    ],
)
def test_complex_sin_and_cos_overflow_only_with_their_result(dtype, finite, partly_infinite):
    finite = [*finite, 0, 1 + 1e-10j, -3 + 0.4j, 1e6 - 79.9j, 5 + 80.1j]
    z = np.array([*finite, *partly_infinite], dtype)
    with jax.enable_x64(dtype == "complex128"), np.errstate(over="ignore"):
        sin, cos = np.sin(z.astype(complex)), np.cos(z.astype(complex))
        for op, value, slope in ((jaxops.sin, sin, cos), (jaxops.cos, cos, -sin)):
            assert_parts_close(op(z), value, dtype)
            gradient = jax.vmap(jax.grad(op, holomorphic=True))(z[: len(finite)])
            assert_parts_close(gradient, slope[: len(finite)], dtype)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_rsqrt_at_the_ends_of_the_range(dtype):
    limits = np.finfo(dtype)
    z = np.outer([limits.max, limits.tiny], [1, -1, 1j, 1 + 1j, -1 - 1j]).astype(dtype)
    with jax.enable_x64(dtype == "complex128"):
        found = np.asarray(jaxops.rsqrt(z))
    np.testing.assert_allclose(found, 1 / np.sqrt(z.astype(complex)), rtol=4 * limits.eps)


def scattered(reduce):
    return lambda x: jaxops.put_along_axis(x, [0, 0, 9], x, 0, reduce, False, mode="drop")


FINITE = {
    "max": jaxops.max,
    "min": lambda x: jaxops.min(jnp.append(x, jnp.inf)),
    "std": lambda x: jaxops.std(x) + jaxops.std(x[1:]),
    "var": lambda x: jaxops.var(x) + jaxops.var(x[1:] * 1e38),
    "elementwise": lambda x: jaxops.rsqrt(x + 1) + jaxops.sin(x) + jaxops.cos(x * 1j).real,
    "amax": scattered("amax"),
    "mul": scattered("mul"),
    "linspace": lambda x: jaxops.linspace(x[1], x[2], 3),
    "arange": lambda x: jaxops.arange(x[0], 3, x[1], size=2),
}


@pytest.mark.parametrize("function", FINITE.values(), ids=FINITE)
def test_no_nan_arises_on_the_way_to_a_finite_gradient(function):
    with jax.disable_jit(), jax.debug_nans(True):
        gradient = jax.grad(lambda x: function(x).sum())(jnp.float32([0, 2, 2]))
    assert np.isfinite(gradient).all()
