"""One way to run a problem's derivatives: in some precision, and eagerly, jitted or vmapped."""

import contextlib
import dataclasses
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops.testing._layout import FLOAT64, Floats, Point, Slot, epsilon, join, spans
from jaxops.testing._precision import inspect_precision
from jaxops.testing._problem import Arrays, Problem, differentiate

Results = dict[str, tuple[Arrays, Arrays]]  # mode: (value, derivative)


@dataclasses.dataclass(frozen=True, eq=False)
class Query:
    """Tangents on one input or, in reverse mode, cotangents on one output, as rows.

    A query without a slot asks for the value that the mode computes beside the derivative.
    """

    mode: str
    slot: int | None = None
    rows: Floats = dataclasses.field(default_factory=lambda: np.zeros((1, 0)))
    is_basis: bool = False


@contextlib.contextmanager
def running(problem: Problem, floor: np.dtype | None) -> Iterator[None]:
    """The settings for one run. They are local to the thread and end with the block."""
    with contextlib.ExitStack() as stack:
        if problem.device is not None:
            stack.enter_context(jax.default_device(problem.device))
        if floor is not None:
            # The user did not ask for these dtypes, so warnings about them would only confuse.
            stack.enter_context(warnings.catch_warnings(action="ignore"))
            if floor == FLOAT64:
                stack.enter_context(jax.enable_x64(True))
        yield


def to_arrays(slots: Sequence[Slot], vectors: Point) -> list[Any]:
    return [slot.to_array(vector) for slot, vector in zip(slots, vectors, strict=True)]


class Program:
    """Answers queries. When jitted, all modes share one compilation."""

    def __init__(
        self,
        problem: Problem,
        modes: Sequence[str],
        floor: np.dtype | None = None,
        *,
        jit: bool,
        vmap: bool = False,
    ) -> None:
        self.problem, self.modes, self.floor, self.jit = problem, tuple(modes), floor, jit
        self.inputs = [slot.widened(floor) for slot in problem.inputs]
        self.outputs = [slot.widened(floor) for slot in problem.outputs]
        self.eps = max(epsilon(slot.dtype) for slot in self.inputs + self.outputs)
        self._answers: dict[Query, Floats] = {}
        self._zeros = [
            to_arrays(slots, [np.zeros(slot.size) for slot in slots])
            for slots in (self.inputs, self.outputs)
        ]

        def run(
            modes: tuple[str, ...], xs: Arrays, tangents: Arrays, cotangents: Arrays
        ) -> Results:
            seeds = {mode: cotangents if mode == "rev" else tangents for mode in modes}
            return {m: differentiate(problem.function, m, xs, seeds[m], floor) for m in modes}

        self._run: Callable[..., Results] = _between_decoys(run) if vmap else run
        if jit:
            self._run = compiled = jax.jit(self._run, static_argnums=0)
            with running(problem, floor):
                arrays = to_arrays(self.inputs, problem.point)
                jaxpr = compiled.trace(self.modes, arrays, *self._zeros).jaxpr
            self.eps = max(self.eps, inspect_precision(jaxpr)[0])

    def sources(self, query: Query) -> list[Slot]:
        return self.outputs if query.mode == "rev" else self.inputs

    def targets(self, query: Query) -> list[Slot]:
        return self.inputs if query.mode == "rev" and query.slot is not None else self.outputs

    def results(self, mode: str) -> tuple[Arrays, Arrays]:
        """The value and a derivative as JAX returns them, shapes and dtypes included."""
        with running(self.problem, self.floor):
            arrays = to_arrays(self.inputs, self.problem.point)
            return jax.block_until_ready(self._call(mode, arrays, self._zeros))

    def answer(self, query: Query) -> Floats:
        """`ask` at the test point, remembered."""
        if query not in self._answers:
            self._answers[query] = self.ask(query, self.problem.point)
        return self._answers[query]

    def forget(self, query: Query) -> None:
        self._answers.pop(query, None)

    def ask(self, query: Query, point: Point) -> Floats:
        """One row of the joined targets for each row of the query."""
        targets = self.targets(query)
        answers = np.empty((len(query.rows), sum(slot.size for slot in targets)))
        with running(self.problem, self.floor):
            arrays = to_arrays(self.inputs, point)
            if query.slot is None:
                return join(self._call(query.mode, arrays, self._zeros)[0])[None]
            reverse, source = query.mode == "rev", self.sources(query)[query.slot]
            seeds = [list(zeros) for zeros in self._zeros]
            # JAX pairs a cotangent with a tangent as Re(c * t), not as Re(conj(c) * t).
            for i, row in enumerate(source.conjugated(query.rows) if reverse else query.rows):
                seeds[reverse][query.slot] = source.to_array(row)
                answers[i] = join(self._call(query.mode, arrays, seeds)[1])
        for slot, span in zip(targets, spans(targets), strict=True):
            if reverse and slot.is_complex:
                answers[:, span] = slot.conjugated(answers[:, span])
        return answers

    def _call(self, mode: str, arrays: list[Any], seeds: list[list[Any]]) -> tuple[Arrays, Arrays]:
        if self.jit:
            return self._run(self.modes, arrays, *seeds)[mode]
        return self._run((mode,), *jax.device_put((arrays, *seeds)))[mode]


def _between_decoys(run: Callable[..., Results]) -> Callable[..., Results]:
    """`run` as the middle lane of a vmap, so that a rule that mixes lanes gives itself away."""

    def batched(modes: tuple[str, ...], *operands: Arrays) -> Results:
        # Shrinking a whole argument keeps it sorted, symmetric, positive or inside (-1, 1).
        lanes = jax.tree.map(lambda x: jnp.stack([x * 0.9375, x, x * 0.75]), operands)
        results = jax.vmap(lambda lane: run(modes, *lane))(lanes)
        return jax.tree.map(lambda y: y[1], results)

    return batched
