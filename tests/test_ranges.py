"""arange and linspace against exact arithmetic, and what they lower to."""

import math
import re
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_same, raises_at_run_time

import jaxops
from grads._kernels.reference import ranges


def exact_points(start, stop, num, turns):
    return [Fraction(start) + (Fraction(stop) - Fraction(start)) * i / (num - 1) for i in turns]


def some_turns(num):
    return sorted({*range(0, num, num // 60 + 1), 1, num // 3, num // 2, num - 2, num - 1})


@pytest.mark.parametrize(
    ("numbers", "length"),
    [
        ((1.7e9, 1.7e9 + 60, 1.0), 60),
        ((1.7e9, 1.7e9 + 100, 1.0), 100),  # float32 would make it 128
        ((1.7e9 + 60, 1.7e9, -0.3), 200),
        ((2**62, 2**62 + 7, 1), 7),
        ((1, 1.3, 0.1), 3),  # within 1 of the exact 4
    ],
)
def test_arange_length_survives_rounded_arguments(numbers, length):
    start, _, step = numbers
    found = jaxops.arange(*numbers, "float32")
    np.testing.assert_allclose(found, start + np.arange(length) * step, rtol=2**-23)
    with jax.enable_x64():
        traced = jax.jit(lambda *numbers: jaxops.arange(*numbers, "float32", size=length))
        assert_same(traced(*numbers), found)


@pytest.mark.parametrize(
    ("numbers", "traced"),
    [
        (lambda t: (t, t + 60, 1.0), np.int32(1_700_000_000)),
        (lambda t: (t, 1.7e9 + 60, 1), np.float32(1.7e9)),
        (lambda t: (1.7e9, 1.7e9 + 60, t), np.float32(1)),
    ],
)
def test_traced_arange_keeps_the_digits_of_each_argument(numbers, traced):
    run = jax.jit(lambda t, size: jaxops.arange(*numbers(t), size=size), static_argnums=1)
    assert_same(run(traced, 60), np.float32(1.7e9 + np.arange(60)))
    raises_at_run_time("give 60 elements", run, traced, 59)


@pytest.mark.parametrize("run", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_integer_linspace_truncates_the_ends_first(run):
    points = run(lambda start, stop: jaxops.linspace(start, stop, 5, "int32"))
    assert points(0.5, 10.5).tolist() == [0, 2, 5, 7, 10]
    assert points(-0.5, -10.5).tolist() == [0, -2, -5, -7, -10]


@pytest.mark.parametrize(
    ("dtype", "num"),
    [("int8", 1000), ("int32", 2**20 + 1), ("int32", 3_000_001), ("uint32", 7), ("int64", 77)],
)
def test_integer_linspace_is_exact_over_the_whole_dtype(dtype, num):
    low, high, turns = np.iinfo(dtype).min, np.iinfo(dtype).max, some_turns(num)
    with jax.enable_x64(dtype == "int64"):
        for ends in ((low, high), (high, low + 5), (3, 100)):
            found = np.asarray(jaxops.linspace(*ends, num, dtype))[turns]
            assert found.tolist() == [*map(math.trunc, exact_points(*ends, num, turns))]


@pytest.mark.parametrize("floats", ["float32", "float64"])
@pytest.mark.parametrize("divisor", [2**20, 2**20 + 1, 2**31 - 2])
def test_integer_steps_are_exact_at_any_length_on_any_device(divisor, floats):
    x, y = np.random.default_rng(0).integers(0, divisor + 1, (2, 10_000), "uint32")
    x[:3], y[:3] = (0, divisor - 1, divisor // 2), divisor
    with jax.enable_x64(floats == "float64"):
        found = jax.jit(lambda x, y: ranges._divide_product(x, y, np.uint32(divisor), floats))(x, y)
    assert_same(found, np.divmod(x.astype("int64") * y, divisor))


ENDS = [
    (-1, 2),
    (-0.1, 0.1),
    (0.2, -0.1),
    (5, 5),
    (1e-3, 7),
    (-(2.0**127), 2.0**127),
    (2.0**-100, -(2.0**-99)),
    (1e30, 1e-30),
    (0, 2.0**128 - 2.0**104),
]


@pytest.mark.parametrize("num", [7, 3 * 2**20 + 1])
@pytest.mark.parametrize("form", ["float32", "float64", "float32 as on accelerators"])
def test_linspace_rounds_the_exact_points(form, num):
    dtype, turns = np.dtype(form.split()[0]), some_turns(num)
    for ends in ENDS:
        with (
            jax.enable_x64(dtype == "float64"),
            jaxops.implementation("auto" if form == dtype.name else "reference"),
        ):
            found = jaxops.linspace(*ends, num, dtype)
        for point, exact in zip(
            np.asarray(found)[turns], exact_points(*ends, num, turns), strict=True
        ):
            # Only a point that lies all but midway between two floats may go either way.
            nearest = Fraction(float(dtype.type(exact)))
            assert abs(Fraction(float(point)) - exact) <= abs(nearest - exact) * Fraction(
                1001, 1000
            )


def test_linspace_with_ends_that_float32_cannot_hold():
    assert jaxops.linspace(0, np.inf, 3).tolist() == [0, np.inf, np.inf]
    assert_same(jaxops.linspace(np.nan, 1, 3), np.array([np.nan, np.nan, 1]))
    assert jaxops.linspace(0, 2.0**129, 5).tolist() == [0, 2.0**127, np.inf, np.inf, np.inf]
    traced = jax.jit(lambda start, stop: jaxops.linspace(start, stop, 3))
    assert traced(np.int32(-(2**30) - 1), np.int32(2**30 + 3))[1] == 1


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "int32", "uint32", "float64", "int64"])
def test_linspace_lowers_to_what_a_tpu_takes(dtype):
    def points(end):
        return jaxops.linspace(0.1, 3, 9, dtype), jaxops.linspace(0.1, end, 2**21, dtype)

    with jax.enable_x64("64" in dtype or jax.enable_x64.value), jaxops.runtime_checks(False):
        text = jax.export.export(jax.jit(points), platforms=["tpu"])(jnp.float32(3)).mlir_module()
    assert "bitcast" not in text
    assert bool(re.search(r"tensor<(\d+x)*(f|u?i)64>", text)) == ("64" in dtype)
