"""Shorthand for giving a function a derivative rule, right or wrong."""

import jax
import jax.numpy as jnp
import numpy as np


def with_slope(f, slope):
    """An elementwise `f` whose derivative is claimed to be `slope`, in both modes."""
    return with_jvp(f, lambda x, t: slope(x) * t)


def with_jvp(f, rule):
    """`rule(*args, *tangents)` gives the tangent of the result."""
    custom = jax.custom_jvp(lambda *args: f(*args))  # hides f's optional parameters
    custom.defjvp(lambda args, tangents: (custom(*args), rule(*args, *tangents)))
    return custom


def with_vjp(f, rule):
    """`rule(*args, cotangent)` gives the cotangent, or a tuple of them for several arguments."""

    def backward(args, cotangent):
        result = rule(*args, cotangent)
        return result if len(args) > 1 else (result,)

    custom = jax.custom_vjp(lambda *args: f(*args))
    custom.defvjp(lambda *args: (custom(*args), args), backward)
    return custom


def normal(shape, dtype="float32", seed=0):
    real, imaginary = np.random.default_rng(seed).normal(size=(2, *np.atleast_1d(shape)))
    is_complex = jnp.issubdtype(dtype, jnp.complexfloating)
    return jnp.asarray(real + 1j * imaginary if is_complex else real, dtype)
