"""Sorting, selection and search at their edges, and the compiled loops against NumPy."""

from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same, on_cpu, quickly_compiled, raises_at_run_time

import jaxops
from grads._kernels.cpu.compiled import order as compiled
from grads._kernels.cpu.compiled.loops import order as loop
from grads._kernels.cpu.compiled.loops import quicksort
from jaxops import _dtypes
from jaxops._ops.order.places import places_of
from jaxops.registry.record import precision_for
from jaxops.testing import check_grads

pytestmark = quickly_compiled

nan, inf = np.nan, np.inf


@pytest.fixture(params=["auto", "reference"])
def each_implementation(request):
    with jaxops.implementation(request.param):
        yield


def extremes(dtype):
    """Groups of equal values, in ascending order."""
    if dtype.kind == "b":
        return [[False], [True]]
    if dtype.kind in "iu":
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        return [
            [value] for value in sorted({least, least + 1, 0, 1, most // 2 + 1, most - 1, most})
        ]
    most, tiny = jnp.finfo(dtype).max, jnp.finfo(dtype).smallest_subnormal
    return [[-inf], [-most], [-1], [-tiny], [0.0, -0.0], [tiny], [1], [most], [inf], [nan, -nan]]


@pytest.mark.usefixtures("each_implementation")
@pytest.mark.parametrize("dtype", [*map(jnp.dtype, _dtypes.REAL)], ids=str)
def test_the_order_of_extreme_values(dtype):
    pairs = [(level, value) for level, group in enumerate(extremes(dtype)) for value in group]
    picks = np.random.default_rng(0).integers(len(pairs), size=150)
    levels = np.array([level for level, _ in pairs])[picks]
    x = np.array([value for _, value in pairs], dtype)[picks]
    up, down = np.argsort(levels, stable=True), np.argsort(-levels, stable=True)

    @jax.jit
    def run(x):
        ordered = jaxops.sort(x)
        places = [jaxops.searchsorted(ordered, x, right=right) for right in (False, True)]
        ranked = jaxops.argsort(x, descending=True), jaxops.topk(x, 5)[1], jaxops.kthvalue(x, 70)[1]
        return ordered, ranked, places

    with precision_for(dtype):
        ordered, ranked, places = run(x)
    assert_same(ranked, (down, down[:5], up[69]))
    assert_same(places, [np.searchsorted(levels[up], levels, side) for side in ("left", "right")])
    is_number = x[up] == x[up]
    assert np.asarray(ordered)[is_number].tobytes() == x[up][is_number].tobytes()


def _fools_the_pivot(rng, n):
    """Small values at every place that the first pivot is taken from."""
    x = rng.permutation(n) + 10.0
    x[n // 9 // 2 :: max(n // 9, 1)] = rng.random()
    return x


def _fools_the_sample(rng, n):
    """The sample holds only large values, so its range misses the middle."""
    count = max(min(n // loop.SAMPLED_ONE_IN, loop.MOST_SAMPLED), 1)
    x, k = rng.random(n), np.arange(count)
    x[k * (n // count) + ((k * 40503 & 0xFFFF) * (n // count) >> 16)] += 2
    return x


PATTERNS = {
    "normal": lambda rng, n: rng.standard_normal(n),
    "few values": lambda rng, n: rng.integers(-2, 3, n),
    "constant": lambda rng, n: np.ones(n),
    "mostly zero": lambda rng, n: rng.standard_normal(n) * (rng.random(n) < 0.04),
    "masked": lambda rng, n: np.where(rng.random(n) < 0.97, -inf, rng.random(n)),
    "ascending": lambda rng, n: np.arange(n),
    "organ pipe": lambda rng, n: abs(np.arange(n) - n // 2),
    "all exponents": lambda rng, n: 2.0 ** rng.integers(-120, 120, n),
    "fools the pivot": _fools_the_pivot,
    "fools the sample": _fools_the_sample,
}
_THRESHOLDS = (
    quicksort.LEAF,
    loop.SHORTEST_SAMPLED,
    loop.SHORTEST_SHARED,
    compiled.SHORTEST_SIFTED,
)


@on_cpu
@pytest.mark.parametrize("length", [1, 777, *(n + d for n in _THRESHOLDS for d in (-1, 1))])
@pytest.mark.parametrize("dtype", ["float32", pytest.param("float64", marks=pytest.mark.slow)])
def test_every_pattern_on_both_sides_of_each_threshold(length, dtype):
    counts = sorted({min(k, length) for k in (1, 8, 9, length // 8, length // 8 + 1)})
    few, many = np.linspace(0, 1, 5), np.linspace(0, 1, compiled.MOST_RANKS + 1)

    @jax.jit
    def run(x):
        leading = [jaxops.topk(x, k, largest=False).indices for k in counts]
        single = [jaxops.kthvalue(x, k).indices for k in (1, (length + 1) // 2, length)]
        lower = [jaxops.quantile(x, q, -1, interpolation="lower") for q in (few, many)]
        return jaxops.argsort(x), leading, single, lower

    rng = np.random.default_rng(length)
    for name, pattern in PATTERNS.items():
        x = pattern(rng, length).astype(dtype)
        order = np.argsort(x, stable=True)
        lower = [x[order[(q * (length - 1)).astype(int)]] for q in (few, many)]
        single = order[[0, (length - 1) // 2, -1]]
        with precision_for(x.dtype):
            found = run(x)
        print(name)  # shown if it fails
        assert_same(found, (order, [order[:k] for k in counts], list(single), lower))


@given(st.integers(0, 2**32), st.sampled_from(list(PATTERNS)), st.sampled_from([0, 1, 2]))
def test_properties_of_any_axis(seed, pattern, axis):
    rng = np.random.default_rng(seed)
    x = PATTERNS[pattern](rng, 90 * 3 * 70).astype("float32").reshape(90, 3, 70)
    order, k = np.argsort(x, axis, stable=True), int(rng.integers(x.shape[axis]))
    assert_same(jaxops.argsort(x, axis), order)
    assert_same(jaxops.kthvalue(x, k + 1, axis).indices, order.take(k, axis))
    assert_same(jaxops.median(x, axis), np.median(x.astype(float), axis), 1e-6)


@pytest.mark.usefixtures("each_implementation")
def test_of_equal_elements_the_first_gets_the_gradient():
    x = jnp.array([0.0, 5.0, -0.0, 5.0])
    assert jax.grad(lambda x: jaxops.topk(x, 1).values[0])(x).tolist() == [0, 1, 0, 0]
    assert jax.grad(lambda x: jaxops.sort(x)[0])(x).tolist() == [1, 0, 0, 0]
    assert jax.grad(jaxops.median)(x).tolist() == [0, 0.5, 0.5, 0]


@pytest.mark.parametrize("dtype", [*map(jnp.dtype, _dtypes.FLOAT)], ids=str)
def test_medians_and_quantiles_do_not_overflow(dtype):
    big = 2.0 ** (jnp.finfo(dtype).maxexp - 1)
    rows = np.array([[1, big, 1.5 * big, 1.75 * big], [-1.5 * big] * 2 + [1.5 * big] * 2], dtype)
    with precision_for(dtype):
        assert jaxops.median(rows[0, :3]) == big
        assert jaxops.median(rows, 1).tolist() == [1.25 * big, 0]
        assert jaxops.quantile(rows[1, 1:3], [0.25, 1]).tolist() == [-0.75 * big, 1.5 * big]
    assert jaxops.median(np.float16([1, 40000, 50000])) == 40000
    assert jaxops.median(np.int32([2**31 - 1] * 2)) == 2.0**31


@pytest.mark.parametrize("call", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_quantiles_take_infinities(call):
    rows = jnp.array([[2, 7, inf], [-inf, -inf, 3], [-inf, inf, inf]])
    found = call(lambda x, q: jaxops.quantile(x, q, 1))(rows, jnp.linspace(0, 1, 5))
    expected = [[2, 4.5, 7, inf, inf], [-inf, -inf, -inf, -inf, 3], [-inf, nan, inf, inf, inf]]
    assert_same(found.T, np.array(expected))
    assert call(jax.grad(lambda x: jaxops.quantile(x, 0.5)))(rows[0]).tolist() == [0, 1, 0]


def test_a_nan_makes_only_its_own_row_nan():
    x = np.float32([[1, -nan, 2, 3], [4, 1, 2, 3]])
    assert_same(jaxops.median(x, 1), np.array([nan, 2.5]))
    assert_same(jaxops.median(x, 1, mode="min"), (np.array([nan, 2]), np.array([1, 2])))
    assert_same(jaxops.quantile(x, 0, 1, interpolation="lower"), np.array([nan, 1]))


@pytest.mark.parametrize("method", ["linear", "lower", "higher", "nearest", "midpoint"])
@pytest.mark.parametrize("last", [100, 700])
def test_each_whole_percentile_hits_its_sample(method, last):
    x, expected = np.arange(last + 1, dtype="float32")[::-1], np.arange(0, last + 1, last // 100)

    def run(q):
        return jaxops.quantile(x, q, interpolation=method)

    for q in (np.arange(101) / 100, np.linspace(0, 1, 101)):
        assert_same([run(q), run(np.float32(q)), jax.jit(run)(np.float32(q))], [expected] * 3)


def test_a_traced_q_finds_its_rank_in_a_row_that_float32_cannot_count():
    q, last = np.float32([0.3, 0.77, 1e-9, 0.999]), 2**31 - 2
    ranks = jax.jit(lambda q: places_of(jnp, q, last + 1, "nearest").ranks)(q)
    assert ranks.tolist() == [round(Fraction(float(share)) * last) for share in q]


def test_q_may_be_traced_batched_and_differentiated():
    x = jnp.array([[3.0, 1.0, 7.0], [0.0, 8.0, 2.0]])
    assert jax.jit(jax.vmap(jaxops.quantile))(x, jnp.array([0.25, 1])).tolist() == [2, 8]
    assert jax.vmap(jax.grad(jaxops.quantile, 1), (None, 0))(x[0], jnp.arange(3) / 2).tolist() == [
        4,
        8,
        8,
    ]
    check_grads(
        lambda x, q: jaxops.quantile(x, q, 1), (x, jnp.array([0.3, 0.6])), order=2, transforms=()
    )
    raises_at_run_time("q must be from 0 to 1", jax.jit(jaxops.quantile), x, 1.5)
    with jaxops.runtime_checks(False):
        assert np.isnan(jax.jit(jaxops.quantile)(x, -0.5))


def test_picking_a_sample_keeps_its_integer_dtype():
    x = np.int32([2**24 + 1, 2**24 + 3])
    assert jaxops.quantile(x, 0.5, interpolation="higher").tolist() == 2**24 + 3
    assert jaxops.median(x, mode="min").tolist() == 2**24 + 1


def test_pytorch_keywords_bring_its_median():
    assert_same(jaxops.median([[4, 1, 2, 3]], dim=1), (np.array([2]), np.array([2])))
    assert jaxops.median(input=[4, 1, 2, 3]) == 2
    assert jaxops.median([4, 1, 2, 3], dim=0, mode="avg") == 2.5


def test_scalars_and_empty_arrays():
    assert [jaxops.sort(2.0), jaxops.argsort(2.0), jaxops.median(2.0)] == [2, 0, 2]
    assert jaxops.topk(2.0, 1) == jaxops.kthvalue(2.0, 1, keepdim=True) == (2, 0)
    assert jaxops.quantile(2.0, [0, 0.3]).tolist() == [2, 2]
    assert jaxops.searchsorted([1, 3], 2).shape == ()
    empty = np.zeros((0, 3), "float32")
    assert jaxops.sort(empty, 0).shape == jaxops.argsort(empty).shape == (0, 3)
    assert jaxops.topk(np.ones((2, 3)), 0).indices.shape == (2, 0)
    assert jaxops.median(empty, 1).shape == jaxops.quantile([1, 2], []).shape == (0,)
    assert jaxops.searchsorted([], [1.0]).tolist() == [0]


_MIXED = ("int8", "int32", "uint32", "int64", "uint64", "bfloat16", "float16", "float32")
_NEAR_POWERS = [
    s * (2**e + d) for e in (0, 7, 11, 24, 31, 32, 63) for d in (-1, 0, 1) for s in (1, -1)
]


def _held_by(dtype):
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.array(
            [n for n in [*_NEAR_POWERS, limits.max] if limits.min <= n <= limits.max], dtype
        )
    with np.errstate(over="ignore"):
        return np.array([*map(float, _NEAR_POWERS), 0.5, -0.5, -1.5, inf, -inf]).astype(dtype)


@pytest.mark.parametrize(
    ("x64", "kinds"),
    [
        (False, ("int32", "uint32", "float16", "float32")),
        pytest.param(True, _MIXED, marks=pytest.mark.slow),
    ],
)
def test_different_dtypes_are_compared_exactly(x64, kinds):
    arrays = [np.array(sorted(_held_by(jnp.dtype(kind)), key=lambda v: v.item())) for kind in kinds]
    pairs = [(a, b) for a in arrays for b in arrays if a is not b]
    with jax.enable_x64(x64):
        search = jax.jit(
            lambda pairs: [[jaxops.searchsorted(*p, right=r) for r in (0, 1)] for p in pairs]
        )
        found = search(pairs)
    for (sequence, values), (left, right) in zip(pairs, found, strict=True):
        assert left.tolist() == [sum(a < v for a in sequence.tolist()) for v in values.tolist()]
        assert right.tolist() == [sum(a <= v for a in sequence.tolist()) for v in values.tolist()]


def test_python_numbers_are_rounded_to_the_sequence_and_nan_is_past_any_integer():
    assert jaxops.searchsorted(np.float16([0.1, 0.2]), [0.1], right=True).tolist() == [1]
    assert jaxops.searchsorted(np.int32([1, 2**31 - 1]), [nan]).tolist() == [2]


def test_vmap_shares_a_sequence_without_copying_it():
    sequence, values = jnp.arange(50000.0), jnp.arange(600.0).reshape(200, 3) + 0.5
    compiled = jax.jit(jax.vmap(jaxops.searchsorted, (None, 0))).lower(sequence, values).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 2 * sequence.nbytes
    assert_same(compiled(sequence, values), np.arange(600).reshape(200, 3) + 1)
