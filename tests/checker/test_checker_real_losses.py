"""Masks, entries of very different size, rules that are not linear, and stop_gradient."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from checker_rules import normal, with_jvp, with_slope, with_vjp
from jax import lax
from support import quickly_compiled

from jaxops.testing import GradientError, check_grads

pytestmark = quickly_compiled

X, CAUSAL = normal((4, 4)), np.tri(4, dtype=bool)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def failure(f, *args, **options):
    with pytest.raises(GradientError) as caught:
        check_grads(f, args, **{"transforms": (), **options})
    return caught.value


def masked_log_softmax(x):
    return jax.nn.log_softmax(jnp.where(CAUSAL, x, -jnp.inf))


@pytest.mark.parametrize(
    ("dtype", "order"), [("float32", 1), slow("float32", 2), slow("bfloat16", 1)]
)
def test_masked_outputs_are_held_fixed(dtype, order):
    report = check_grads(masked_log_softmax, (X.astype(dtype),), order)
    assert report.held_fixed == 6
    assert "infinite entries held fixed: 6" in str(report)


@pytest.mark.parametrize(
    ("f", "args", "held"),
    [
        (
            lambda x, bias: jax.nn.softmax(x + bias),
            (X, np.where(CAUSAL, 0, -np.inf).astype("f")),
            6,
        ),
        (jax.nn.log_softmax, (jnp.where(CAUSAL, X, -jnp.inf),), 12),
        (lambda x: {"cost": jnp.where(CAUSAL, x**2, jnp.inf), "sum": x.sum()}, (X,), 6),
        (lambda x, bound: jnp.minimum(x, bound), (X, np.inf), 1),
        slow(lambda x: jnp.where(x > 0, jnp.sin(x), -jnp.inf), (jnp.linspace(-1, 1, 600),), 300),
    ],
)
def test_other_masks(f, args, held):
    assert check_grads(f, args, transforms=()).held_fixed == held


def test_the_rest_of_a_masked_output_is_still_checked():
    def rule(x, g):  # it counts the masked entries in
        return jnp.where(CAUSAL, g - jax.nn.softmax(x) * g.sum(-1, keepdims=True), 0)

    assert failure(with_vjp(masked_log_softmax, rule), X, modes="rev").kind == "mismatch"


@pytest.mark.parametrize(
    ("f", "x", "message"),
    [
        (jnp.log, [1.0, 0.0], "out[1] is -inf"),
        (lambda x: 1 / x, [1.0, 0.0], "out[1] is inf"),
        (lambda x: x - jnp.inf, [1.0, 2.0], "out[0] is -inf"),
        (jnp.exp, [1.0, 100.0], "non-finite derivative"),
    ],
)
def test_a_pole_or_an_overflow_is_no_mask(f, x, message):
    error = failure(f, np.float32(x))
    assert error.kind == "non-finite"
    assert message in str(error)


@pytest.mark.parametrize("x", [[3, 2e-90, 1], [3e200, 2e-290, 5e-300]])
@pytest.mark.parametrize("copies", [1, slow(100)])
def test_entries_across_the_range_of_float64(x, copies):
    with jax.enable_x64(True):
        point = jnp.tile(jnp.array(x), copies)
        for f in (lambda x: 2 * x, jnp.log, jnp.cumsum):
            assert check_grads(f, (point,), transforms=()).max_error < 1e-7
        wrong = with_slope(lambda x: 2 * x, lambda x: jnp.full_like(x, 2).at[1].set(2.1))
        assert "d out[1] / d args[0][1]" in str(failure(wrong, point))


@pytest.mark.parametrize(
    ("spoil", "dtype", "word"),
    [
        (lambda g: jnp.clip(g, -3, 3), "float32", "near 8,"),
        (lambda g: jnp.clip(g, -5, 5), "float32", "clips large"),
        (lambda g: jnp.clip(g, -1e9, 1e9), "float32", "clips large"),
        (lambda g: jnp.clip(g, -1e3, 1e3), "bfloat16", "clips large"),
        slow(lambda g: jnp.clip(g, -5, 5), "float16", "clips large"),
        slow(lambda g: g * jnp.minimum(1, 100 / jnp.linalg.norm(g)), "float32", "clips large"),
        (lambda g: jnp.where(abs(g) < 1e-8, 0, g), "float32", "loses small"),
    ],
)
def test_a_rule_that_is_linear_only_near_1(spoil, dtype, word):
    f = with_vjp(jnp.sin, lambda x, g: spoil(g) * jnp.cos(x))
    error = failure(f, X.astype(dtype), modes="rev")
    assert (error.kind, error.cause) == ("mismatch", "nonlinear")
    assert word in str(error)


def test_a_clipped_tangent():
    f = with_jvp(jnp.sin, lambda x, t: jnp.clip(t * jnp.cos(x), -5, 5))
    assert failure(f, X, modes="fwd").cause == "nonlinear"


def fixed_point(spoil):
    """Its backward pass iterates to a fixed bound, with no limit on the steps."""

    def backward(x, g):
        def is_moving(u):
            return abs(g + u / 3 - u).max() > 1e-6

        return spoil(lax.while_loop(is_moving, lambda u: g + u / 3, g))

    return with_vjp(lambda x: 1.5 * x, backward)


def test_an_iterative_rule_is_probed_only_where_it_converges():
    assert check_grads(fixed_point(lambda u: u), (X,), modes="rev").max_error < 1e-5
    assert failure(fixed_point(lambda u: jnp.clip(u, -5, 5)), X, modes="rev").cause == "nonlinear"


@pytest.mark.parametrize("scale", [1e30, 1e-30])
def test_a_linear_rule_may_leave_the_range_on_a_scaled_seed(scale):
    assert check_grads(lambda x: scale * jnp.sin(x), (X,), transforms=()).failure is None


def test_a_rule_may_saturate_where_it_would_overflow():
    guarded = with_vjp(jnp.sin, lambda x, g: jnp.nan_to_num(g * jnp.cos(x)))
    report = check_grads(lambda x: 1e25 * guarded(x), (X,), modes="rev", transforms=())
    assert report.max_error < 1e-5


@pytest.mark.parametrize(
    ("size", "dtype", "factor"),
    [(501, "float32", 0), (501, "float32", -1), slow(501, "float64", 0), slow(50001, "float32", 0)],
)
def test_a_faint_entry_among_many(size, dtype, factor):
    weights = np.where(np.arange(size) == 77, 1e-7, 1).astype(dtype)

    def loss(factor):
        slopes = np.where(np.arange(size) == 77, factor, 1).astype(dtype) * weights
        return with_vjp(lambda x: weights @ jnp.exp(x), lambda x, g: g * slopes * jnp.exp(x))

    with jax.enable_x64(dtype == "float64"):
        x = normal(size, dtype) / 4
        assert check_grads(loss(1), (x,), modes="rev", transforms=()).max_error < 1e-5
        assert "d out / d args[0][77]" in str(failure(loss(factor), x, modes="rev"))


def test_entries_that_rightly_have_no_gradient_pass():
    rows = np.arange(0, 300, 7)
    report = check_grads(lambda x: jax.nn.relu(x[rows]).sum(), (normal((300, 2)),), transforms=())
    assert report.max_error < 1e-6


@pytest.mark.parametrize(
    ("f", "order"),
    [
        (lambda x: x * lax.stop_gradient(x), 1),
        (lambda x: jnp.sin(lax.stop_gradient(x)), 1),
        (jax.jit(lambda x: jax.nn.softmax(x / lax.stop_gradient(x.std()))), 1),
        (lambda x: lax.scan(lambda h, y: (jnp.tanh(lax.stop_gradient(h) + y), h), x[0], x)[0], 1),
        slow(with_slope(jnp.sin, lambda x: lax.stop_gradient(jnp.cos(x))), 2),
    ],
)
def test_a_stop_gradient_is_named(f, order):
    error = failure(f, X, order=order)
    assert error.cause == "stop_gradient"
    assert "a stop_gradient in f" in str(error)


def test_a_harmless_stop_gradient_is_not_blamed():
    halved = with_slope(jnp.sin, lambda x: jnp.cos(x) / 2)
    error = failure(lambda x: jax.nn.logsumexp(halved(x) - lax.stop_gradient(x) * 0), X)
    assert error.cause == "factor"


def rotate(x, start):
    angles = jnp.outer(jnp.arange(start, start + 4), 1e4 ** (-jnp.arange(8, dtype=x.dtype) / 8))
    (a, b), cos, sin = jnp.split(x, 2, -1), jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([a * cos - b * sin, a * sin + b * cos], -1)


def fourier_terms(x):
    return jnp.exp(-2j * jnp.pi * jnp.outer(jnp.arange(900, 904), jnp.arange(16)) / 7) * x


@pytest.mark.parametrize(
    "f",
    [
        lambda x: rotate(x, 8000),
        slow(jax.jit(lambda x: (jnp.tanh(rotate(x, 120000)) ** 2).sum())),
        slow(lambda x: lax.scan(lambda h, _: (rotate(h, 30000), None), x, length=2)[0]),
        slow(lambda x: jax.nn.softmax(rotate(x, 30000) @ rotate(x, 30000).T / 20) @ x),
        slow(fourier_terms),
    ],
)
def test_large_angles_are_as_coarse_as_their_dtype(f):
    assert check_grads(f, (normal((4, 16)),)).failure is None


def test_large_angles_excuse_no_coarser_rule():
    def backward(x, g):
        (exact,) = jax.vjp(lambda x: rotate(x, 1000), x)[1](g)
        return exact * (1.003 if g.dtype == "float32" else 1)

    f = with_vjp(lambda x: rotate(x, 1000), backward)
    assert failure(f, normal((4, 16)), modes="rev").kind == "precision"


@pytest.mark.slow
def test_a_solver_that_stops_early_is_named():
    def solve(diagonal, tol):
        def apply(x):
            return diagonal * x - jnp.pad(x[1:], (0, 1)) - jnp.pad(x[:-1], (1, 0))

        return jax.scipy.sparse.linalg.cg(apply, jnp.ones_like(diagonal), tol=tol)[0]

    diagonal = 3 + normal(32) / 8
    assert failure(lambda d: solve(d, 1e-5), diagonal).cause == "unconverged"
    assert check_grads(lambda d: solve(d, 1e-9), (diagonal,), transforms=()).failure is None
