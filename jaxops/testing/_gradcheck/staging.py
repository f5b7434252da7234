"""Turning a function of lists of arrays into something to call, in a chosen precision."""

import contextlib
import dataclasses
import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from .coordinates import FLOAT64, ArraySpec, Point, epsilon
from .jaxprs import coarsest_epsilon, evaluate_in_float64, holds, is_opaque, largest_array

# On arrays up to this size, optimising the machine code takes longer than it saves.
_TINY = 4096
_QUICK_COMPILE = {"xla_backend_optimization_level": 0, "xla_llvm_disable_expensive_passes": True}


@dataclasses.dataclass(frozen=True)
class Precision:
    given: np.dtype | None = None  # f is given arguments at least this wide
    rewritten: bool = False  # and what it then traces to is run in float64
    detuned: bool = False  # with its float32 angles off by one rounding

    @property
    def floor(self) -> np.dtype | None:
        """The narrowest dtype of the arrays that go in and come out."""
        return FLOAT64 if self.rewritten else self.given


NATIVE = Precision()


def to_arrays(specs: Sequence[ArraySpec], vectors: Point) -> list[Any]:
    return [spec.to_array(vector) for spec, vector in zip(specs, vectors, strict=True)]


def zeros(specs: Sequence[ArraySpec], floor: np.dtype | None) -> list[Any]:
    return [spec.widened(floor).to_array(np.zeros(spec.size)) for spec in specs]


@contextlib.contextmanager
def running(floor: np.dtype | None, device: Any) -> Iterator[None]:
    """The settings for one run. They end with the block."""
    with contextlib.ExitStack() as stack:
        if device is not None:
            stack.enter_context(jax.default_device(device))
        if floor is not None:
            # The user did not ask for these dtypes, so warnings about them would only confuse.
            stack.enter_context(warnings.catch_warnings(action="ignore"))
            if floor == FLOAT64:
                stack.enter_context(jax.enable_x64(True))
        yield


@contextlib.contextmanager
def full_products() -> Iterator[None]:
    """Matrix products in the precision of their dtype, unless the user has chosen another.

    By default a GPU or TPU rounds float32 factors to 11 or 8 bits, which no trace shows.
    """
    chosen = jax.default_matmul_precision.value
    on_accelerator = "highest" if jax.default_backend() != "cpu" else None
    with jax.default_matmul_precision(chosen or on_accelerator):
        yield


class Staged:
    """`function(floor, *lists)` traced but not yet compiled. Call it inside `running`.

    Attributes:
        eps: the coarsest rounding of the arithmetic, as far as the trace shows it.
        constants_eps: the coarsest rounding of the constants.
        opaque: whether there is arithmetic that the trace does not show.
        iterates: whether there may be a loop whose length depends on the values.
        stops_gradients: whether the trace shows a `stop_gradient`.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        signature: Sequence[Sequence[ArraySpec]],
        precision: Precision,
        *,
        jit: bool,
    ) -> None:
        bound: Callable[..., Any] = functools.partial(function, precision.given)
        self.eps = self.constants_eps = epsilon(FLOAT64)
        self.opaque, self.iterates, self.stops_gradients = True, True, False
        self.call: Callable[..., Any] = lambda *lists: bound(*jax.device_put(lists))
        if not jit:
            return

        def trace(floor: np.dtype | None) -> Any:
            with running(floor, None):
                return jax.jit(bound).trace(*(zeros(specs, floor) for specs in signature))

        traced = trace(precision.given)
        self.constants_eps = coarsest_epsilon(traced.jaxpr)
        if precision.rewritten:
            jaxpr, tree = traced.jaxpr, jax.tree.structure(traced.out_info)

            def rewritten(*lists: list[Any]) -> Any:
                results = evaluate_in_float64(jaxpr, jax.tree.leaves(lists), precision.detuned)
                return jax.tree.unflatten(tree, results)

            bound = rewritten
            traced = trace(FLOAT64)
        self.eps, self.opaque = coarsest_epsilon(traced.jaxpr), is_opaque(traced.jaxpr)
        self.iterates = holds(traced.jaxpr, "while")
        self.stops_gradients = holds(traced.jaxpr, "stop_gradient")
        is_tiny = largest_array(traced.jaxpr) <= _TINY
        self.call = jax.jit(bound, compiler_options=_QUICK_COMPILE if is_tiny else None)
