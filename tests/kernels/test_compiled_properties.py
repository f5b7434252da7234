"""The compiled kernels against the reference, on random shapes, dtypes and indices.

Pieces and tiles are made tiny, so that small arrays take every path that large ones do.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support import assert_same, on_cpu, quickly_compiled

from grads._core.points import Block, Points
from grads._kernels.cpu.compiled import block, launch, points, runs
from grads._kernels.reference import block as reference_block
from grads._kernels.reference import points as reference_points
from grads._kernels.reference import repeat as reference_repeat
from jaxops import _dtypes
from jaxops.registry.draw import Draw

pytestmark = [on_cpu, quickly_compiled]

WIDE_INDICES = ("uint32", "int64", "uint64")
sizes = st.sampled_from([1, 1, 2, 3, 5, 17, 40])
shapes = st.lists(sizes, min_size=1, max_size=4).filter(lambda s: np.prod(s) < 30000).map(tuple)
seeds = st.integers(0, 2**16)
dtypes = pytest.mark.parametrize(
    "dtype",
    [
        pytest.param(dtype, marks=() if dtype == "float32" else pytest.mark.slow)
        for dtype in (*_dtypes.ALL, "float8_e4m3fn")
    ],
)


@pytest.fixture(autouse=True, scope="module")
def _tiny_tiles():
    with pytest.MonkeyPatch.context() as patch, jax.enable_x64(True):
        patch.setattr(launch, "PIECE_BYTES", 64)
        patch.setattr(points, "GROUP_BYTES", 64)
        patch.setattr(points, "TILE_BYTES", 512)
        yield


def whole_numbers(dtype, seed, *shape):
    """Their sums are exact in any order."""
    real, imaginary = np.random.default_rng(seed).integers(-1, 3, (2, *shape))
    return (real + 1j * imaginary if "complex" in dtype else real).astype(jnp.dtype(dtype))


def any_integers(dtype, seed, length, *shape):
    """Mostly within twice the length, and some at the ends of the dtype."""
    rng, limits = np.random.default_rng(seed), np.iinfo(dtype)
    near = rng.integers(-length - 1, length + 2, shape).astype(dtype)
    far = rng.choice(np.array([limits.min, limits.max, limits.max - 1], dtype), shape)
    return np.where(rng.random(shape) < 0.9, near, far)


@st.composite
def any_points(draw, may_grow, index_dtypes):
    shape = draw(shapes)
    axes = sorted(draw(st.sets(st.integers(0, len(shape) - 1), min_size=1, max_size=2)))
    dtype = draw(st.sampled_from(index_dtypes)) if len(axes) == 1 else "int32"
    index_shape = [
        draw(sizes)
        if axis in axes or (may_grow and size == 1)
        else draw(st.sampled_from([1, size]))
        for axis, size in enumerate(shape)
    ]
    assume(np.prod(np.maximum(shape, index_shape)) < 10**5)
    indices = [any_integers(dtype, draw(seeds), shape[axis], *index_shape) for axis in axes]
    return Points(
        shape, tuple(axes), indices, wraps=draw(st.booleans()), is_kept=draw(st.booleans())
    )


def index_dtypes(dtype):
    return _dtypes.INTEGER if dtype == "float32" else ("int32",)


def assert_agree(kernels, at, *operands):
    """`kernels(module, points, *operands)` gives the same in both modules."""

    def both(indices, *operands):
        given = replace(at, indices=indices)
        plain = kernels(reference_points, given.normalised(), *operands)
        return kernels(points, given, *operands), plain

    assert_equal(*jax.jit(both)(at.indices, *operands))


def assert_equal(found, expected):
    for ours, plain in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert ours.dtype == plain.dtype
        wide = "c16" if jnp.issubdtype(ours.dtype, jnp.inexact) else ours.dtype
        assert_same(np.asarray(ours).astype(wide), np.asarray(plain).astype(wide))


@dtypes
@given(data=st.data())
def test_gather_and_its_adjoint(dtype, data):
    at = data.draw(any_points(True, index_dtypes(dtype)))
    x, picks = whole_numbers(dtype, 0, *at.shape), whole_numbers(dtype, 1, *at.picked_shape)
    assert_agree(lambda m, at, x, y: (m.gather(at, x), m.gather_adjoint(at, y)), at, x, picks)


@dtypes
@given(data=st.data())
def test_scatters_and_the_adjoint_of_assignment(dtype, data):
    narrow = [name for name in index_dtypes(dtype) if name not in WIDE_INDICES]
    assert_scatters_agree(dtype, data.draw(any_points(False, narrow)))


@pytest.mark.slow  # each reduction compiles a second loop
@given(any_points(False, WIDE_INDICES))
def test_scatters_by_wide_indices(at):
    assert_scatters_agree("float32", at)


def assert_scatters_agree(dtype, at):
    x, updates = whole_numbers(dtype, 0, *at.shape), whole_numbers(dtype, 1, *at.picked_shape)
    reductions = ["assign", "add"]
    if dtype in _dtypes.ALL and "16" not in dtype.replace("int16", ""):  # ops widen half precision
        reductions += ["mul"] if "complex" in dtype else ["mul", "max", "min"]

    def kernels(module, at, x, updates):
        signs = (
            jnp.sign(updates.real).astype(dtype)
            if "mul" in reductions and dtype != "bool"
            else updates
        )
        scattered = [
            module.scatter(at, how, x, signs if how == "mul" else updates) for how in reductions
        ]
        return scattered, module.assign_adjoint(at, x)

    assert_agree(kernels, at, x, updates)


@dtypes
@given(shape=shapes, is_kept=st.booleans(), data=st.data())
def test_block_and_its_adjoint(dtype, shape, is_kept, data):
    steps = [data.draw(st.integers(1, 3)) for _ in shape]
    starts = [data.draw(st.integers(0, size - 1)) for size in shape]
    most = [len(range(*bounds)) for bounds in zip(starts, shape, steps, strict=True)]
    counts = tuple(data.draw(st.sampled_from([n, n, (n + 1) // 2])) for n in most)

    def both(starts, x, value):
        at = Block(starts, steps, counts, is_kept)
        return [
            (m.write_block(at, x, value), m.block_adjoint(at, x)) for m in (block, reference_block)
        ]

    run, x, value = jax.jit(both), whole_numbers(dtype, 0, *shape), whole_numbers(dtype, 1, *counts)
    assert_equal(*run(np.int32(starts), x, value))
    for wild in (-(2**31), 2**31 - 1):  # a broken promise lands somewhere inside
        (written, _), _ = run(np.full(len(shape), wild, "int32"), np.zeros_like(x), value)
        assert np.count_nonzero(written) == np.count_nonzero(value)


@dtypes
@given(shape=shapes, size=st.sampled_from([1, 7, 60, 200]), wild=st.booleans(), data=st.data())
def test_repeat_and_its_adjoint(dtype, shape, size, wild, data):
    axis = data.draw(st.integers(0, len(shape) - 1))
    rows = [data.draw(st.sampled_from([1, n if n > 1 else 3])) for n in shape[:axis]]
    counts_shape = (*rows, shape[axis], *[1] * (len(shape) - axis - 1))
    counts = Draw(seed=data.draw(seeds)).indices(11, *counts_shape)
    counts = any_integers("int32", data.draw(seeds), 4, *counts_shape) if wild else counts
    x = whole_numbers(dtype, 0, *shape)

    def both(counts, x):
        results = []
        for module, own in ((runs, counts), (reference_repeat, jnp.maximum(counts, 0))):
            copies = module.repeat_each(own, axis, size, x)
            results.append([copies])
            if jnp.issubdtype(x.dtype, jnp.inexact):  # only these have cotangents
                results[-1].append(module.sum_runs(own, axis, shape, jnp.flip(copies)))
        return results

    assert_equal(*jax.jit(both)(counts, x))


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_is_rounded_as_numpy_rounds_it(dtype):
    every = np.arange(2**16, dtype="uint16").view(jnp.dtype(dtype))
    if dtype == "bfloat16":  # XLA's threads flush subnormal numbers
        every = every[~(abs(every.astype("f4")) < 2.0**-100)]
    at = Points(every.shape, (0,), [np.arange(every.size, dtype="int32")])
    add = jax.jit(lambda x, y: points.scatter(at, "add", x, y))
    for other in (np.zeros_like(every), np.roll(every, 1), np.roll(every, 1500), every[::-1]):
        with np.errstate(all="ignore"):
            expected = (every.astype("f4") + other.astype("f4")).astype(every.dtype)
        assert_equal(add(every, other), expected)
