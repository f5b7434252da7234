"""Every op gives the same results and derivatives under every transform."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import (
    assert_same,
    bound_samples,
    every_op,
    headline_first,
    is_float,
    quickly_compiled,
    with_gradients,
)

import jaxops
from jaxops.testing import check_grads

pytestmark = quickly_compiled

RTOL = 1e-4


def in_scan(function):
    def run(*operands):
        stacked = [x[None] for x in operands]
        results = lax.scan(lambda _, xs: (None, function(*xs)), None, stacked)[1]
        return jax.tree.map(lambda x: x[0], results)

    return run


def in_while_loop(function):
    def run(*operands):
        start = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, *operands))
        state = False, start, operands
        return lax.while_loop(lambda s: ~s[0], lambda s: (True, function(*s[2]), s[2]), state)[1]

    return run


@headline_first
def test_control_flow_and_checkpoint(op):
    for function, operands in bound_samples(op):
        forms = [
            with_gradients(function),
            with_gradients(in_scan(function)),
            with_gradients(jax.checkpoint(function)),
            in_while_loop(with_gradients(function)),
        ]
        plain, *others = jax.jit(lambda *xs, forms=forms: [f(*xs) for f in forms])(*operands)
        assert_same(others, [plain] * len(others), RTOL)


def _other(array):
    """Another valid operand: floats are scaled and integers reordered."""
    array = np.asarray(array)
    return jax.device_put(array * 1.0078125 if is_float(array) else np.flip(array))


@headline_first
def test_vmap_of_all_operands(op):
    for function, operands in bound_samples(op):
        rows = operands, [_other(x) for x in operands]
        stacked = [np.stack(pair, -1) for pair in zip(*rows, strict=True)]
        one = jax.jit(with_gradients(function))
        expected = jax.tree.map(lambda *xs: np.stack(xs), *(one(*row) for row in rows))
        assert_same(jax.jit(jax.vmap(one, -1))(*stacked), expected, RTOL)


@headline_first
def test_vmap_of_each_operand_and_its_gradient(op):
    for function, operands in bound_samples(op, seed=1):
        for at, operand in enumerate(operands):

            def batched(mapper, *xs, function=function, at=at):
                return mapper(lambda x: function(*xs[:at], x, *xs[at + 1 :]))(xs[at])

            def looped(f):
                return lambda rows: lax.map(f, rows)

            given = [*operands[:at], np.stack([operand, _other(operand)]), *operands[at + 1 :]]
            forms = [with_gradients(lambda *xs, m=m: batched(m, *xs)) for m in (jax.vmap, looped)]
            assert_same(*jax.jit(lambda *xs, forms=forms: [f(*xs) for f in forms])(*given), RTOL)


@headline_first
def test_jacobians_hessians_and_linearize_agree(op):
    for function, operands in bound_samples(op, seed=2):
        if not op.differentiable or not is_float(operands[0]):
            continue

        def loss(x, function=function, rest=operands[1:]):
            return sum(jnp.cos(leaf).mean() for leaf in jax.tree.leaves(function(x, *rest)))

        def derivatives(x, loss=loss):
            along = jax.linearize(loss, x)[1](x), jax.jvp(loss, [x], [x])[1]
            forward = jax.jacfwd(loss)(x), jax.jacfwd(jax.jacfwd(loss))(x), along[0]
            return forward, (jax.grad(loss)(x), jax.hessian(loss)(x), along[1])

        assert_same(*jax.jit(derivatives)(operands[0]), 10 * RTOL)


@pytest.mark.slow
@every_op
def test_second_order_matches_finite_differences(op):
    for function, operands in bound_samples(op, seed=3) if op.differentiable else ():
        check_grads(function, operands, order=2, transforms=())


@pytest.mark.slow
def test_third_order_through_all_three_headline_ops():
    def chain(x):
        repeated = jaxops.repeat_interleave(jnp.sin(x), jnp.array([2, 0, 1]))
        written = jaxops.set_value(repeated, jnp.array([0, 0]), x[1:] ** 2)
        return jaxops.take_along_axis(written, jnp.array([2, 0, 0]), 0) ** 2

    check_grads(chain, (jnp.array([0.3, -0.7, 1.1]),), order=3, modes="rev", transforms=())


def test_assignment_fills_a_buffer_inside_while_loop():
    def powers(x):
        def step(state):
            at, buffer = state
            return at + 1, jaxops.set_value(buffer, np.s_[:, jax.ds(at, 1)], x[:, None] ** at)

        return lax.while_loop(lambda s: s[0] < 3, step, (0, jnp.zeros((2, 4), x.dtype)))[1]

    x = jnp.array([2.0, 3.0])
    value, slope = jax.jvp(powers, [x], [jnp.ones(2)])
    assert value.tolist() == [[1, 2, 4, 0], [1, 3, 9, 0]]
    assert slope.tolist() == [[0, 1, 4, 0], [0, 1, 6, 0]]


def test_linear_transpose():
    transposed = jax.linear_transpose(lambda x: jaxops.repeat_interleave(x, 2), jnp.zeros(2))
    assert transposed(jnp.arange(4.0))[0].tolist() == [1, 5]


def test_ops_run_with_jit_disabled():
    with jax.disable_jit():
        gradient = jax.grad(lambda x: jaxops.take_along_axis(x, [1, 1], 0).sum())(jnp.ones(2))
        with pytest.raises(IndexError, match="holds 2"):
            jaxops.set_value(gradient, 2, 0)
    assert gradient.tolist() == [0, 2]
