"""Functions that resist float64, jit or a mode: a right rule passes, and a wrong one does not."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from checker_rules import normal, with_jvp, with_slope, with_vjp
from jax import lax
from jax.experimental.ode import odeint

from jaxops.testing import GradientError, check_grads

X = normal(4)
SINGLE, DOUBLE = np.arange(1, 5, dtype="float32") / 3, np.arange(1, 5) / 3


def refuses_float64(x):
    if x.dtype != "float32":
        raise TypeError("float32 only")
    return jnp.sin(x)


def in_float32(f):
    return lambda x: f(x.astype("float32")).astype(x.dtype)


def untraceable(f):
    return lambda x: f(x) if x[0] > 0 else x


def on_the_host(f):
    def call(x):
        result = jax.ShapeDtypeStruct(x.shape, x.dtype)
        return jax.pure_callback(lambda a: f(np.asarray(a)), result, x, vmap_method="sequential")

    return call


def control_flow(x):
    x = lax.cond(x[0] > 0, jax.checkpoint(jnp.sin), jnp.cos, x)
    return lax.scan(lambda carry, y: (jnp.tanh(carry + y), carry), x[0], x)[1].at[0].add(x[3])


def case(name, f, precision, *, slow=False):
    return pytest.param(f, precision, id=name, marks=[pytest.mark.slow] * slow)


@pytest.mark.parametrize(
    ("f", "precision"),
    [
        case("float32 constant", lambda x: lax.mul(jnp.sin(x), SINGLE), "float64"),
        case("float64 constant", lambda x: jnp.sin(x * DOUBLE), "float64"),
        case("cast inside", lambda x: x + in_float32(jnp.sin)(x), "float64"),
        case("refuses float64", refuses_float64, "float64"),
        case("control flow", in_float32(control_flow), "float64"),
        case("not jittable", untraceable(lambda x: jnp.sin(x * DOUBLE)), "float64"),
        case("not jittable, cast", untraceable(lambda x: x + in_float32(jnp.sin)(x)), "float32"),
        case("not jittable, refuses", untraceable(refuses_float64), "float32"),
        case(
            "draws that depend on the dtype",
            lambda x: jnp.sin(x) * jax.random.normal(jax.random.key(0), x.shape, x.dtype),
            "float64",
            slow=True,
        ),
        case(
            "linear solve",
            in_float32(lambda x: jnp.linalg.solve(x.reshape(2, 2), SINGLE[:2])),
            "float64",
            slow=True,
        ),
        case("callback", with_slope(on_the_host(in_float32(np.sin)), jnp.cos), "float32"),
    ],
)
def test_a_tenth_of_a_percent_is_resolved(f, precision):
    assert check_grads(f, (X,), transforms=()).difference_dtype == precision
    wrong = with_jvp(f, lambda x, t: 1.001 * jax.jvp(f, (x,), (t,))[1])
    with pytest.raises(GradientError, match=r"factor of 1\.00"):
        check_grads(wrong, (X,), modes="fwd", transforms=())


def test_a_hard_coded_bfloat16_product_passes():
    def layer(x):
        return jnp.tanh(x.astype("bfloat16") * SINGLE.astype("bfloat16")).astype("float32")

    assert 1e-4 < check_grads(layer, (X,), transforms=()).max_error < 0.05


def exp_kernel(dtype, factor):
    kernel = on_the_host(lambda a: np.exp(a.astype("float32")).astype(dtype))
    exp = with_slope(kernel, lambda x: factor * jnp.exp(x))
    return lambda x: exp(x.astype(dtype))


def exp_with_a_hidden_cast(dtype, factor):
    exp = with_slope(jnp.exp, lambda x: factor * jnp.exp(x))
    return untraceable(lambda x: exp(x).astype(dtype).astype(x.dtype))


@pytest.mark.parametrize(("dtype", "factor"), [("bfloat16", 1.2), ("float16", 1.03)])
@pytest.mark.parametrize("make", [exp_kernel, exp_with_a_hidden_cast])
def test_half_precision_that_cannot_be_widened_gets_a_verdict(make, dtype, factor):
    call = {"args": (X[:2] + 2,), "modes": "fwd", "transforms": ()}
    assert check_grads(make(dtype, 1), **call).difference_dtype == "half precision"
    with pytest.raises(GradientError, match="is wrong"):
        check_grads(make(dtype, factor), **call)


@pytest.mark.slow
def test_an_adaptive_solver_passes():
    def flow(y):
        return odeint(lambda y, t: -1.5 * jnp.sin(y), y, jnp.array([0.0, 1.0], y.dtype))

    assert check_grads(flow, (X[:2],), modes="rev", transforms=()).max_error < 1e-5


def test_noise_that_hides_the_slope_is_not_a_pass():
    f = untraceable(in_float32(lambda x: 3e6 + jnp.sin(x)))
    with pytest.raises(GradientError, match="inconclusive"):
        check_grads(f, (X + 3,), transforms=())


def test_a_function_that_validates_its_input_passes_near_the_bound():
    def checked_log(x):
        if (x <= 1).any():
            raise ValueError("x must exceed 1")
        return jnp.log(x - 1)

    assert check_grads(checked_log, (np.float32([1.00001, 2]),)).max_error < 1e-6


def test_an_unsupported_transform_is_listed():
    report = check_grads(untraceable(jnp.sin), (X,))
    assert (report.transforms, list(report.skipped)) == ([], ["jit", "vmap"])
    assert "jit not checked" in str(report)
    assert check_grads(jnp.sin, (X,)).transforms == ["jit", "vmap"]


def test_a_rule_that_is_wrong_only_outside_jit_fails():
    def rule(x, g):
        return g * jnp.cos(x) * (1 if isinstance(g, jax.core.Tracer) else 1.01)

    with pytest.raises(GradientError) as caught:
        check_grads(with_vjp(jnp.sin, rule), (X,), modes="rev")
    assert caught.value.kind == "jit"


def test_modes_must_be_transposes_even_where_differences_are_coarse():
    def noisy(x):
        return on_the_host(in_float32(lambda a: 100 + np.sin(a) - 100))(x)

    def product(x, t):
        # Multiplies by cos(x) in forward mode, and by 0.02% more in reverse mode.
        return lax.custom_linear_solve(
            lambda y: y / jnp.cos(x),
            t,
            solve=lambda _, y: y * jnp.cos(x),
            transpose_solve=lambda _, y: 1.0002 * y * jnp.cos(x),
        )

    with pytest.raises(GradientError) as caught:
        check_grads(with_jvp(noisy, product), (X,), transforms=())
    assert caught.value.kind == "transpose"


def test_a_missing_mode_names_the_remedy():
    with pytest.raises(GradientError, match=r'pass modes=\("rev",\)'):
        check_grads(with_vjp(jnp.sin, lambda x, g: g * jnp.cos(x)), (X,))
    with pytest.raises(GradientError, match=r'pass modes=\("fwd",\)'):
        check_grads(lambda x: lax.while_loop(lambda y: y < 9, lambda y: y * y, x), (2.0,))


def test_jax_is_left_as_it_was():
    constant, before = np.arange(4.0), jax.config.values
    check_grads(lambda x: x * constant, (X,), transforms=())
    assert jax.config.values == before
    assert (X * constant).dtype == jnp.result_type(float)
