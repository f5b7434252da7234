"""Matrices and measures that the linear algebra tests share."""

from functools import partial

import jax
import numpy as np
import pytest

from grads._kernels.cpu.compiled import linalg as lanes
from grads._kernels.select.linalg import FEWEST_VECTORISED

MANY = FEWEST_VECTORISED
FEW = 1  # too few for lanes beyond 12×12
LONGEST_SIDE = lanes.LONGEST_SIDE


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def precision(dtype):
    """A context in which `dtype` exists."""
    return jax.enable_x64(jax.enable_x64.value or np.finfo(dtype).bits == 64)


def widest(x):
    return np.asarray(x).astype("c16" if np.iscomplexobj(x) else "f8")


def normal(*shape, dtype="float32", seed=0):
    real, imaginary = np.random.default_rng(seed).standard_normal((2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def with_singular_values(s, count, m, n, dtype="float32", seed=0):
    wide = "c16" if np.dtype(dtype).kind == "c" else "f8"
    u, _, vh = np.linalg.svd(normal(count, m, n, dtype=wide, seed=seed), full_matrices=False)
    return ((u * s) @ vh).astype(dtype)


def regular(count, m, n=None, dtype="float32"):
    """Well-conditioned matrices with singular values well apart."""
    return with_singular_values(np.linspace(2, 0.5, min(m, n or m)), count, m, n or m, dtype)


def hard_matrices(count, m, n, dtype):
    """Batches by kind. They have one shape, so one compiled function serves them all."""
    k, x = min(m, n), normal(count, m, n, dtype=dtype)
    least = 30 * np.finfo(dtype).eps
    big = 1e20 if np.finfo(dtype).bits == 32 else 1e160
    kinds = {
        "random": x,
        "graded": with_singular_values(np.geomspace(1, least, k), count, m, n, dtype),
        "half tiny": with_singular_values(
            np.where(np.arange(k) < k / 2, 1, least), count, m, n, dtype
        ),
        "one large": with_singular_values(np.where(np.arange(k) < 1, 1, least), count, m, n, dtype),
        "huge": x * big,
        "tiny": x / big,
        "scaled rows": x * np.geomspace(big, 1 / big, m)[:, None] ** 0.5,
        "scaled columns": x * np.geomspace(1 / big, big, n) ** 0.5,
        "needs pivots": np.roll(np.eye(m, n), 1, 0) + x * 1e-9,
    }
    return {kind: matrices.astype(dtype) for kind, matrices in kinds.items()}


def with_eigenvalues(w, count, n, dtype="float32"):
    q = widest(with_singular_values(1, count, n, n, np.promote_types(dtype, "f8")))
    a = (q * w) @ q.mT.conj()
    return (a / 2 + a.mT.conj() / 2).astype(dtype)


def hard_hermitian_matrices(count, n, dtype, definite=False):
    eps, big = np.finfo(dtype).eps, 1e30 if np.finfo(dtype).bits == 32 else 1e300
    signs = 1 if definite else (-1) ** np.arange(n)
    spectra = {
        "spread": np.linspace(1, 2, n),
        "graded": np.geomspace(1, 100 * eps, n),
        "clustered": 1 + eps * np.arange(n),
        "two clusters": np.where(np.arange(n) < n / 2, 1, 100 * eps),
        "huge": np.linspace(1, 2, n) * big,
        "tiny": np.linspace(1, 2, n) / big,
    }
    kinds = {kind: with_eigenvalues(w * signs, count, n, dtype) for kind, w in spectra.items()}
    scale = np.geomspace(big**0.25, big**-0.25, n)
    kinds["scaled"] = (kinds["spread"] * np.outer(scale, scale)).astype(dtype)
    if not definite and n > 1:
        kinds["rank one"] = np.ones((count, n, n), dtype)
        kinds["hollow"] = kinds["rank one"] - np.eye(n, dtype=dtype)
    return kinds


def size(x):
    """The largest row sum of each matrix."""
    return abs(widest(x)).sum(-1).max(-1)


def assert_rivals(kind, residual, ours, lapacks):
    allowed = 4 * max(residual(*lapacks).max(), np.finfo(ours[0].dtype).eps)
    assert residual(*ours).max() <= allowed, kind


@partial(jax.jit, static_argnums=0)
def one_at_a_time(function, *args):
    return jax.lax.map(lambda one: function(*one), args)


def by_lapack(function, *args):
    """Through jax.numpy, because NumPy would compute float32 in double precision."""
    with precision(args[0].dtype):
        return jax.device_get(one_at_a_time(function, *args))


def cofactors(a):
    """From the definition, in double precision."""
    a, n = widest(a), a.shape[-1]
    result = np.empty_like(a)
    for i, j in np.ndindex(n, n):
        minor = np.delete(np.delete(a, i, -2), j, -1)
        result[..., i, j] = (-1) ** (i + j) * np.linalg.det(minor)
    return result


def assert_close(found, expected, tolerance):
    """Each matrix is within `tolerance` of the expected one, relative to its largest entry."""
    assert found.shape == expected.shape
    scale = abs(widest(expected)).max((-2, -1), keepdims=True)
    errors = abs(widest(found) - expected)
    assert (errors <= tolerance * scale).all(), np.max(errors / np.where(scale == 0, 1, scale))


def value_and_gradient(function):
    """A function that gives the result, and the gradient of a fixed random mix of its entries."""

    def both(*args):
        result, pull_back = jax.vjp(function, *args)
        weights = jax.tree.map(lambda x: normal(*x.shape, dtype=x.dtype, seed=1), result)
        return result, pull_back(weights)

    return both
