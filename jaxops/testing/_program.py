"""One way to run a problem's derivatives: in some precision, and eagerly, jitted or vmapped."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops.testing._layout import Floats, Point, Slot, epsilon, join, spans
from jaxops.testing._precision import NATIVE, Precision
from jaxops.testing._problem import Arrays, Problem, differentiate
from jaxops.testing._staging import Staged, running, to_arrays, zeros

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


class Program:
    """Answers queries. When jitted, all modes share one compilation."""

    def __init__(
        self,
        problem: Problem,
        modes: Sequence[str],
        precision: Precision = NATIVE,
        *,
        jit: bool,
        vmap: bool = False,
    ) -> None:
        self.problem, self.modes, self.floor, self.jit = problem, tuple(modes), precision.floor, jit
        self.inputs = [slot.widened(self.floor) for slot in problem.inputs]
        self.outputs = [slot.widened(self.floor) for slot in problem.outputs]
        self._answers: dict[Query, Floats] = {}
        self._zeros = [zeros(problem.inputs, self.floor), zeros(problem.outputs, self.floor)]

        def stage(chosen: Sequence[str]) -> Staged:
            function = functools.partial(_between_decoys if vmap else _run, problem, chosen)
            signature = [problem.inputs, problem.inputs, problem.outputs]
            return Staged(function, signature, precision, jit=jit)

        shared = stage(modes)
        self._staged = {mode: shared if jit else stage([mode]) for mode in modes}
        self.eps = max(shared.eps, *(epsilon(slot.dtype) for slot in self.inputs + self.outputs))
        self.constants_eps = shared.constants_eps

    def sources(self, query: Query) -> list[Slot]:
        return self.outputs if query.mode == "rev" else self.inputs

    def targets(self, query: Query) -> list[Slot]:
        return self.inputs if query.mode == "rev" and query.slot is not None else self.outputs

    def results(self, mode: str) -> tuple[Arrays, Arrays]:
        """The value and a derivative as JAX returns them, shapes and dtypes included."""
        with running(self.floor, self.problem.device):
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
        with running(self.floor, self.problem.device):
            arrays = to_arrays(self.inputs, point)
            if query.slot is None:
                return join(self._call(query.mode, arrays, self._zeros)[0])[None]
            reverse, source = query.mode == "rev", self.sources(query)[query.slot]
            seeds = [list(side) for side in self._zeros]
            # JAX pairs a cotangent with a tangent as Re(c * t), not as Re(conj(c) * t).
            for i, row in enumerate(source.conjugated(query.rows) if reverse else query.rows):
                seeds[reverse][query.slot] = source.to_array(row)
                answers[i] = join(self._call(query.mode, arrays, seeds)[1])
        for slot, span in zip(targets, spans(targets), strict=True):
            if reverse and slot.is_complex:
                answers[:, span] = slot.conjugated(answers[:, span])
        return answers

    def _call(self, mode: str, arrays: list[Any], seeds: list[list[Any]]) -> tuple[Arrays, Arrays]:
        return self._staged[mode].call(arrays, *seeds)[mode]


def _run(
    problem: Problem, modes: Sequence[str], floor: np.dtype | None, arrays: Arrays, *seeds: Arrays
) -> Results:
    tangents, cotangents = seeds
    return {
        mode: differentiate(
            problem.function, mode, floor, arrays, cotangents if mode == "rev" else tangents
        )
        for mode in modes
    }


def _between_decoys(
    problem: Problem, modes: Sequence[str], floor: np.dtype | None, *operands: Arrays
) -> Results:
    """`_run` as the middle lane of a vmap, so that a rule that mixes lanes gives itself away."""
    # Shrinking a whole argument keeps it sorted, symmetric, positive or inside (-1, 1).
    lanes = jax.tree.map(lambda x: jnp.stack([x * 0.9375, x, x * 0.75]), operands)
    results = jax.vmap(functools.partial(_run, problem, modes, floor))(*lanes)
    return jax.tree.map(lambda y: y[1], results)
