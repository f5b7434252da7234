"""The checks of one op in one dtype."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest import SkipTest

import jax
import jax.numpy as jnp

import jaxops
from grads._kernels import select
from jaxops.registry.draw import Draw
from jaxops.registry.record import Call, Op, precision_for
from jaxops.registry.values import is_inexact, relative_error, value_error
from jaxops.testing import _transforms
from jaxops.testing._gradcheck import check_grads
from jaxops.testing._op_report import DtypeResult

Function = Callable[..., Any]
Trial = tuple[str, Call, Callable[[], None]]  # its name in a failure, its call, and the test

_TRANSFORMS = {
    "vmap": _transforms.require_same_under_vmap,
    "sharding": _transforms.require_same_when_sharded,
    "export": _transforms.require_same_when_exported,
}
_ORDERS = {"gradient": 1, "second order": 2}
CHECKS = ("value", *_ORDERS, *_TRANSFORMS, "implementations")
BAD_INPUT = "bad input"  # the one check that has no dtype


@dataclass(frozen=True)
class Subject:
    """An implementation of an op, and how it is to be checked in one dtype."""

    name: str
    op: Op
    function: Function
    dtype: str
    modes: Sequence[str]
    device: Any
    seed: int

    def run(self, check: str, result: DtypeResult) -> None:
        """Add what one of `CHECKS` finds to `result`."""
        with jax.default_device(self.device), precision_for(jnp.dtype(self.dtype)):
            for stage, call, test in self._trials(check, result):
                try:
                    test()
                except SkipTest as reason:
                    result.skipped[check] = str(reason)
                except Exception as error:  # whatever the implementation raises is a finding
                    kind = "" if isinstance(error, AssertionError) else f"{type(error).__name__}: "
                    result.failures.append(f"{stage} of {self.name}{call}: {kind}{error}")

    def _trials(self, check: str, result: DtypeResult) -> Iterator[Trial]:
        op, draw = self.op, Draw(self.dtype, self.seed)
        samples, modes = list(op.samples(draw)), self.modes if op.differentiable else ()
        if check == "implementations":
            for call in self._large_samples(draw):
                yield check, call, partial(_check_implementations, op, call, result, bool(modes))
            return
        for call in samples:
            smooth = call.bind(lambda *a, **k: op.invariants(self.function(*a, **k)))
            if check == "value":
                bound = call.bind(self.function)
                yield "eager value", call, partial(_check_value, op, call, result, bound)
                yield "jitted value", call, partial(_check_value, op, call, result, jax.jit(bound))
            elif check in _TRANSFORMS and call.operands:
                run = _transforms.with_derivative(smooth, modes)
                # Both sides are rounded, and a gradient's sums are longer than those of the value.
                epsilons = 4 * max(op.tolerance, 1)
                yield check, call, partial(_TRANSFORMS[check], run, call.operands, epsilons)
            elif check in _ORDERS and modes and any(map(is_inexact, call.operands)):
                yield check, call, partial(self._check_order, _ORDERS[check], smooth, call, result)

    def _large_samples(self, draw: Draw) -> Iterable[Call]:
        op = self.op
        if self.function is not op.function or not op.large_samples:
            return ()
        # An op that promotes integers gives them the kernels of floats.
        is_promoted = is_inexact(jnp.dtype(op.result_dtype(draw.dtype))) > is_inexact(draw.dtype)
        return () if is_promoted else op.large_samples(draw)

    def _check_order(self, order: int, smooth: Function, call: Call, result: DtypeResult) -> None:
        if not any(map(is_inexact, jax.tree.leaves(smooth(*jax.device_put(call.operands))))):
            return
        settings: Any = {"modes": self.modes, "seed": self.seed, "transforms": ()}
        report = check_grads(smooth, jax.device_put(call.operands), order, **settings)
        result.gradient_error = max(report.max_error, result.gradient_error or 0.0)


def _check_value(op: Op, call: Call, result: DtypeResult, run: Function) -> None:
    _require_value(op, call, result, run(*jax.device_put(call.operands)))


def _check_implementations(op: Op, call: Call, result: DtypeResult, with_gradients: bool) -> None:
    """Hold each implementation's values to NumPy's, and its gradients to the reference's."""

    def run(*operands: Any) -> tuple[Any, list[Any]]:
        value, pull_back = jax.vjp(call.bind(op.function), *operands)
        smooth, to_value = jax.vjp(op.invariants, value)
        if not (with_gradients and all(map(is_inexact, jax.tree.leaves(value)))):
            return value, []
        seeds = jax.tree.map(lambda y: Draw(y.dtype).values(*y.shape), smooth)
        return value, list(filter(is_inexact, pull_back(*to_value(seeds))))

    def forced(name: str) -> list[Any]:
        with jaxops.implementation(name):
            value, gradients = jax.jit(run)(*call.operands)
        result.implementations = sorted({*result.implementations, name})
        _require_value(op, call, result, value, f"{name!r} ")
        return gradients

    with select.recording_offers() as offers:
        expected = forced("reference")
    for name in sorted({name for _, name in offers}):
        for found, wanted in zip(forced(name), expected, strict=True):
            error = relative_error(found, wanted)
            # Both are rounded, and a gradient's sums are longer than those of the value.
            if not error <= 8 * max(op.tolerance, 1) * jnp.finfo(wanted.dtype).eps:
                raise AssertionError(
                    f"{name!r} differs from the reference's gradient by {error:.2g}"
                )


def _require_value(op: Op, call: Call, result: DtypeResult, value: Any, subject: str = "") -> None:
    error, allowed = value_error(op, call, jnp.dtype(result.dtype), value)
    result.value_error = max(error, result.value_error or 0.0)
    if not error <= allowed:
        raise AssertionError(f"{subject}differs from NumPy by {error:.2g} (> {allowed:.2g})")


def accepted_bad_calls(op: Op, function: Function) -> Iterator[str]:
    for case in op.errors:
        if case.mentions == "limits" and function is not op.function:
            continue  # another implementation may really try to allocate it
        try:
            jax.block_until_ready(function(*case.call.args, **case.call.kwargs))
        except Exception:
            continue
        yield f"bad input: {op.name}{case.call} did not raise ({case.mentions})"
