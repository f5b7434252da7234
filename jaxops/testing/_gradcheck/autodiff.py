"""The tangents and cotangents that a check uses, and JAX's derivatives along them."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from .coordinates import ArraySpec, Floats, Point, entry_name, epsilon, join, signed_uniform, spans
from .flat_function import Arrays, FlatFunction, differentiate
from .staging import NATIVE, Precision, Staged, running, to_arrays, zeros

Results = dict[str, tuple[Arrays, Arrays]]  # mode: (value, derivative)

MAX_BASIS = 256  # real coordinates on one side of a Jacobian that is checked entry by entry
MAX_JACOBIAN = 2**20  # entries; each float64 copy of such a Jacobian takes 8 MiB

CONSTANT_ROW = 2
ROW_NAMES = ("random", "random", "constant", "weighted random")


@dataclasses.dataclass(frozen=True, eq=False)
class Probe:
    """Tangents on one input or, in reverse mode, cotangents on one output, as rows.

    A probe without an index asks for the value that the mode computes beside the derivative.
    """

    mode: str
    index: int | None = None
    rows: Floats = dataclasses.field(default_factory=lambda: np.zeros((1, 0)))
    is_basis: bool = False


def has_small_jacobian(flat: FlatFunction) -> bool:
    columns = sum(spec.size for spec in flat.inputs)
    return columns <= MAX_BASIS and columns * flat.value.size <= MAX_JACOBIAN


def dense_rows(spec: ArraySpec, weights: Floats, rng: np.random.Generator) -> Floats:
    """Four directions, exact in the array's dtype and so in every wider one.

    No entry of the two random ones is small, so no wrong entry of the Jacobian can hide. The
    constant one makes sums grow, which shows accumulation in too narrow a dtype. The weighted one
    gives an equal say to entries of very different size.
    """
    rows = signed_uniform(rng, (len(ROW_NAMES), spec.size))
    rows[CONSTANT_ROW] = 0.625  # exact in every dtype, and in the range of the random sizes
    # Anything smaller could underflow inside a rule.
    smallest = np.sqrt(float(jnp.finfo(spec.dtype).tiny))
    rows[-1] *= np.maximum(weights / weights.max(), smallest)
    return spec.rounded(rows)


class Autodiff:
    """One variant of the derivatives: a precision, and eager, vmap or jit (compiled once)."""

    def __init__(
        self,
        flat: FlatFunction,
        modes: Sequence[str],
        precision: Precision = NATIVE,
        *,
        jit: bool,
        vmap: bool = False,
    ) -> None:
        self.flat, self.modes, self.floor, self.jit = flat, tuple(modes), precision.floor, jit
        self.precision = precision
        self.inputs = [spec.widened(self.floor) for spec in flat.inputs]
        self.outputs = [spec.widened(self.floor) for spec in flat.outputs]
        self._cache: dict[Probe, Floats] = {}
        self._zeros = [zeros(flat.inputs, self.floor), zeros(flat.outputs, self.floor)]

        def stage(chosen: Sequence[str]) -> Staged:
            function = functools.partial(_run_in_batch if vmap else _run, flat, chosen)
            signature = [flat.inputs, flat.inputs, flat.outputs]
            return Staged(function, signature, precision, jit=jit)

        shared = stage(modes)
        self._staged = {mode: shared if jit else stage([mode]) for mode in modes}
        self.eps = max(shared.eps, *(epsilon(spec.dtype) for spec in self.inputs + self.outputs))
        self.constants_eps, self.iterates = shared.constants_eps, shared.iterates

    @functools.cached_property
    def tuned_and_detuned(self) -> list[Self]:
        """The same in float64, with exact angles and with angles that are off as in float32."""
        precisions = [Precision(rewritten=True, detuned=detuned) for detuned in (False, True)]
        return [type(self)(self.flat, self.modes, precision, jit=True) for precision in precisions]

    def sources(self, probe: Probe) -> list[ArraySpec]:
        return self.outputs if probe.mode == "rev" else self.inputs

    def targets(self, probe: Probe) -> list[ArraySpec]:
        return self.inputs if probe.mode == "rev" and probe.index is not None else self.outputs

    def raw_results(self, mode: str) -> tuple[Arrays, Arrays]:
        """The value and a derivative as JAX returns them, shapes and dtypes included."""
        with running(self.floor, self.flat.device):
            arrays = to_arrays(self.inputs, self.flat.point)
            return jax.block_until_ready(self._call(mode, arrays, self._zeros))

    def evaluate(self, probe: Probe) -> Floats:
        """The result at the test point, cached."""
        if probe not in self._cache:
            self._cache[probe] = self.evaluate_at(probe, self.flat.point)
        return self._cache[probe]

    def forget(self, probe: Probe) -> None:
        self._cache.pop(probe, None)

    def evaluate_at(self, probe: Probe, point: Point) -> Floats:
        """One row of the joined targets for each row of the probe."""
        targets = self.targets(probe)
        results = np.empty((len(probe.rows), sum(spec.size for spec in targets)))
        with running(self.floor, self.flat.device):
            arrays = to_arrays(self.inputs, point)
            if probe.index is None:
                return join(self._call(probe.mode, arrays, self._zeros)[0])[None]
            reverse, source = probe.mode == "rev", self.sources(probe)[probe.index]
            seeds = [list(side) for side in self._zeros]
            # JAX pairs a cotangent with a tangent as Re(c * t), not as Re(conj(c) * t).
            for i, row in enumerate(source.conjugated(probe.rows) if reverse else probe.rows):
                seeds[reverse][probe.index] = source.to_array(row)
                results[i] = join(self._call(probe.mode, arrays, seeds)[1])
        for spec, span in zip(targets, spans(targets), strict=True):
            if reverse and spec.is_complex:
                results[:, span] = spec.conjugated(results[:, span])
        return results

    def _call(self, mode: str, arrays: list[Any], seeds: list[list[Any]]) -> tuple[Arrays, Arrays]:
        return self._staged[mode].call(arrays, *seeds)[mode]


def _run(
    flat: FlatFunction, modes: Sequence[str], floor: np.dtype | None, arrays: Arrays, *seeds: Arrays
) -> Results:
    tangents, cotangents = seeds
    return {
        mode: differentiate(
            flat.function, mode, floor, arrays, cotangents if mode == "rev" else tangents
        )
        for mode in modes
    }


def _run_in_batch(
    flat: FlatFunction, modes: Sequence[str], floor: np.dtype | None, *operands: Arrays
) -> Results:
    """`_run` as the middle lane of a vmap, so that a rule that mixes lanes gives itself away."""
    # Shrinking a whole argument keeps it sorted, symmetric, positive or inside (-1, 1).
    lanes = jax.tree.map(lambda x: jnp.stack([x * 0.9375, x, x * 0.75]), operands)
    results = jax.vmap(functools.partial(_run, flat, modes, floor))(*lanes)
    return jax.tree.map(lambda y: y[1], results)


def describe(autodiff: Autodiff, probe: Probe, row: int, column: int) -> str:
    """The name of one number in the result of a probe."""
    target = entry_name(autodiff.targets(probe), column)
    if probe.index is None:
        return target
    source = autodiff.sources(probe)[probe.index]
    if probe.is_basis:
        pair = (source.entry(row), target) if probe.mode == "rev" else (target, source.entry(row))
        return "d {} / d {}".format(*pair)
    word = "cotangent" if probe.mode == "rev" else "tangent"
    return f"the {word} of {target}, for a {ROW_NAMES[row]} {word} of {source.name}"
