"""Bad input gets an error that names the op and the cause; everyday input gets none."""

import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import RUN_TIME_ERRORS, assert_same, every_op, quickly_compiled, raises_at_run_time

import jaxops
from jaxops.registry.draw import Draw

pytestmark = quickly_compiled

X = np.float32([10, 20, 30])
INDEXED = {
    "take_along_axis": lambda x, i, **k: jaxops.take_along_axis(x, i, 0, **k),
    "index_select": jaxops.index_select,
    "put_along_axis": lambda x, i, **k: jaxops.put_along_axis(x, i, 1, 0, **k),
    "index_add": lambda x, i, **k: jaxops.index_add(x, i, 0, [1], **k),
    "index_put": lambda x, i, **k: jaxops.index_put(x, (i,), 1, **k),
    "set_value": lambda x, i, **k: jaxops.set_value(x, i[0], 1, **k),
}
indexed = pytest.mark.parametrize(("name", "function"), INDEXED.items(), ids=INDEXED)


@every_op
def test_error_cases_name_the_op_and_the_cause(op):
    for case in op.errors:
        pattern = f"(?s){op.name}: .*{re.escape(case.mentions)}"
        bound = case.call.bind(op.function)
        with pytest.raises(case.error, match=pattern):
            bound(*case.call.operands)
        with pytest.raises((case.error, *RUN_TIME_ERRORS), match=pattern):
            jax.block_until_ready(jax.jit(bound)(*case.call.operands))


@every_op
def test_a_traced_structural_argument_is_explained(op):
    """Each Python number of a sample is either accepted as a traced value or refused clearly."""
    call = next(iter(op.samples(Draw(op.dtypes[-1] if "float32" not in op.dtypes else "f4"))))
    leaves, tree = jax.tree.flatten((call.args, call.kwargs))

    def with_leaf(at, leaf):
        args, kwargs = tree.unflatten([*leaves[:at], leaf, *leaves[at + 1 :]])
        return op.function(*args, **kwargs)

    for at, leaf in enumerate(leaves):
        if isinstance(leaf, int):
            try:
                found = jax.jit(with_leaf, static_argnums=0)(at, leaf)
            except TypeError as error:
                refusal = str(error)
                assert re.match(rf"{op.name}: .*traced.*static", refusal)
            else:
                assert_same(found, with_leaf(at, leaf), 1e-6)


@indexed
@pytest.mark.parametrize("index", [5, 3, -4])
def test_an_index_out_of_range_raises_under_every_transform(name, function, index):
    message, bad = f"holds {index}, out of range [-3, 3)", np.array([index], "int32")
    with pytest.raises(IndexError, match=f"{name}: .*{re.escape(message)}"):
        function(X, jnp.asarray(bad))
    with pytest.raises(IndexError, match=re.escape(message)):  # a constant fails while tracing
        jax.make_jaxpr(lambda x: function(x, bad))(X)
    raises_at_run_time(message, jax.jit(function), X, bad)
    raises_at_run_time(message, jax.jit(jax.grad(lambda *a: function(*a).sum())), X, bad)
    rows = np.stack([bad * 0, bad])
    raises_at_run_time(message, jax.jit(jax.vmap(function, (None, 0))), X, rows)
    raises_at_run_time(message, jax.jit(lambda i: lax.map(partial(function, X), i)), rows)


@indexed
def test_an_axis_of_one_is_checked_too(name, function):
    raises_at_run_time(f"{name}: ", jax.jit(function), X[:1], np.int32([1]))


@indexed
def test_a_function_works_again_after_it_raised(name, function):
    compiled = jax.jit(function)
    good = compiled(X, np.int32([1]))
    raises_at_run_time(f"{name}: ", compiled, X, np.int32([7]))
    assert_same(compiled(X, np.int32([1])), good)


@indexed
@pytest.mark.parametrize("index", [np.array([2**32 + 1]), [2**32 + 1], np.uint64([2**63 + 1])])
def test_a_huge_index_is_never_wrapped(name, function, index):
    with jax.enable_x64(False), pytest.raises(OverflowError, match="jax_enable_x64"):
        function(X, index)
    with jax.enable_x64(True), pytest.raises(IndexError, match=f"{name}: .*{index[0]}"):
        function(X, index)


@indexed
def test_negative_indices_can_be_refused(name, function):
    with pytest.raises(IndexError, match=re.escape("holds -1, out of range [0, 3)")):
        function(X, [-1], wrap_negative_indices=False)


@indexed
def test_without_checks_bad_reads_give_nan_and_bad_writes_are_skipped(name, function):
    with jaxops.runtime_checks(False):
        result = jax.jit(function)(X, np.int32([5]))
    assert_same(result, X if result.size == 3 else np.array([np.nan]))


@indexed
def test_promised_indices_give_the_same_result(name, function):
    assert_same(function(X, [-1], mode="promise_in_bounds"), function(X, [-1]))


@pytest.mark.parametrize(("start", "size"), [(3, 2), (4, 1), (-1, 2), (-5, 1), (0, 5)])
def test_a_window_that_overhangs_raises(start, size):
    def write(at, **options):
        return jaxops.set_value(jnp.zeros(4), jax.ds(at, size), jnp.ones(size), **options)

    raises_at_run_time("overhangs axis 0 of size 4", jax.jit(write), start)
    first = start + 4 if -4 <= start < 0 else start
    inside = [first <= at < first + size for at in range(4)]
    assert jax.jit(lambda at: write(at, mode="drop"))(start).tolist() == inside


def test_a_traced_slice_is_never_shifted_inward():
    write = jax.jit(lambda at: jaxops.set_value(jnp.zeros(4), np.s_[at : at + 2], [1, 2]))
    assert write(2).tolist() == [0, 0, 1, 2]
    raises_at_run_time("selects 1 positions", write, 3)


def test_counts_whose_total_wraps_around_raise():
    repeat = jax.jit(lambda n: jaxops.repeat_interleave(X, n, output_size=2))
    raises_at_run_time("output_size is 2", repeat, np.int32([2**31 - 1, 2**31 - 1, 4]))


def test_each_row_of_counts_is_checked_under_vmap():
    repeat = jax.jit(jax.vmap(lambda n: jaxops.repeat_interleave(X, n, output_size=2)))
    assert repeat(np.int32([[2, 0, 0], [0, 1, 1]])).tolist() == [[10, 10], [20, 30]]
    raises_at_run_time("add up to 3", repeat, np.int32([[2, 0, 0], [1, 1, 1]]))


@every_op
def test_lists_and_odd_numpy_arrays_give_the_same_result_and_stay_unchanged(op):
    call = next(iter(op.samples(Draw("float32" if "float32" in op.dtypes else "int32"))))
    bound = call.bind(op.function)
    with jax.enable_x64(False):
        expected = bound(*map(jnp.asarray, call.operands))
        swapped = [x.astype(x.dtype.newbyteorder(), order="F") for x in call.operands]
        assert_same(bound(*swapped), expected)
        assert_same(swapped, call.operands)
        assert_same(bound(*(x.tolist() for x in call.operands)), expected)


def test_absurd_sizes_are_refused_before_anything_is_allocated():
    tall, wide = jnp.zeros((10**6, 1), "int8"), jnp.zeros((1, 10**6), "int8")
    for call in (
        lambda: jaxops.take_along_axis(tall, wide, 1),
        lambda: jaxops.index_select(wide, tall),
        lambda: jaxops.put_along_axis(tall, wide, 0, 1),
        lambda: jaxops.index_put(tall, (tall, wide), 0),
        lambda: jaxops.bitwise_or(tall, wide),
        lambda: jaxops.repeat_interleave(X, [1, 1, 1], output_size=2**40, mode="fill"),
    ):
        with pytest.raises(ValueError, match="the limits are"):
            call()
