"""Where a wrong derivative is wrong, and what kind of mistake would explain it."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator

import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun

from .autodiff import Autodiff, Probe
from .coordinates import ArraySpec, Floats, largest, spans
from .finite_differences import FiniteDifferences
from .flat_function import Arrays
from .jaxprs import without_stop_gradient

Cause = tuple[str, str]  # a short name, and the sentence for the message
# These choose the hint in a message, never the verdict.
_UNEXPLAINED = 0.02  # the share of the error that may remain once a mistake is undone
_NONLINEAR = 0.01  # the relative change, on negating the seeds, that is not put down to rounding
_UNCONVERGED = 1e-3  # the relative error that a solver's tolerance commonly leaves in a derivative


@dataclasses.dataclass
class Block:
    """The derivative of one output with respect to one input, as a mode claims it to be."""

    autodiff: Autodiff
    mode: str
    input: int
    output: int

    def claimed(self, tangents: Floats, cotangents: Floats) -> Floats:
        """u · J v, with a row for each tangent v and a column for each cotangent u."""
        autodiff, point = self.autodiff, self.autodiff.flat.point
        if self.mode == "rev":
            pulled = autodiff.evaluate_at(Probe("rev", self.output, cotangents), point)
            return tangents @ pulled[:, spans(autodiff.inputs)[self.input]].T
        pushed = autodiff.evaluate_at(Probe(self.mode, self.input, tangents), point)
        return pushed[:, self.span] @ cotangents.T

    @property
    def span(self) -> slice:
        return spans(self.autodiff.outputs)[self.output]


def locate(
    block: Block, differences: FiniteDifferences, tangent: Floats, cotangent: Floats
) -> tuple[int, int]:
    """Follow a wrong projection down to one input and one output coordinate, by halving."""

    def measured(v: Floats) -> Floats:
        return differences.along(block.input, v[None], refine_zero=False).value[0, block.span]

    def gap(v: Floats, u: Floats, slopes: Floats) -> float:
        return float(block.claimed(v[None], u[None])[0, 0] - slopes @ u)

    column = _halve(tangent, lambda v: gap(v, cotangent, measured(v)))
    unit = np.eye(1, tangent.size, column)[0]
    slopes = measured(unit)
    return column, _halve(cotangent, lambda u: gap(unit, u, slopes))


def _halve(vector: Floats, gap: Callable[[Floats], float]) -> int:
    support, total = np.flatnonzero(vector), gap(vector)
    while len(support) > 1:
        first, second = np.array_split(support, 2)
        part = np.zeros_like(vector)
        part[first] = vector[first]
        share = gap(part)
        support, total = (
            (first, share) if abs(share) >= abs(total - share) else (second, total - share)
        )
    return int(support[0])


def likely_cause(
    block: Block, tangents: Floats, cotangents: Floats, slopes: Floats
) -> Cause | None:
    """The first common mistake that accounts for nearly all of the error in the projections."""
    truth = slopes[:, block.span] @ cotangents.T
    claim = block.claimed(tangents, cotangents)
    gap = largest(claim - truth)
    for cause, corrected in _corrections(block, tangents, cotangents, claim, truth):
        if largest(corrected - truth) < _UNEXPLAINED * min(gap, largest(truth)):
            return cause
    return None


def _corrections(
    block: Block, v: Floats, u: Floats, claim: Floats, truth: Floats
) -> Iterator[tuple[Cause, Floats]]:
    """What the claim would be if each mistake were undone."""
    source, target = block.autodiff.inputs[block.input], block.autodiff.outputs[block.output]
    if block.autodiff.flat.stops_gradients:
        # Many right functions hold one too, such as softmax, so it must explain the error.
        with contextlib.suppress(Exception):  # what it guards may have no derivative
            sentence = "a stop_gradient in f cuts off a term; without it the derivative is right"
            yield ("stop_gradient", sentence), _unstopped(block).claimed(v, u)
    if not claim.any():
        sentence = "the derivative is zero; a term is missing, or a stop_gradient cuts it off"
        yield ("zero", sentence), truth
    if largest(block.claimed(-v, -u) - claim) > _NONLINEAR * largest(claim):
        yield ("nonlinear", "the rule is not linear in its tangent or cotangent"), truth
    yield ("sign", "the sign is wrong"), -claim
    if source.is_complex or target.is_complex:
        cause = "conjugate", "a complex conjugate is missing, or there is one too many"
        v_bar, u_bar = source.conjugated(v), target.conjugated(u)
        for pair in ((v_bar, u_bar), (v_bar, u), (v, u_bar)):
            yield cause, block.claimed(*pair)
    cause = "transpose", "a transpose is missing, or there is one too many"
    if source.size == target.size:
        yield cause, block.claimed(u, v).T
    yield cause, block.claimed(_transposed(source, v), u)
    yield cause, block.claimed(v, _transposed(target, u))
    unit = largest(truth)
    factor = np.sum((claim / unit) * (truth / unit)) / np.sum((truth / unit) ** 2)
    yield ("factor", f"it is off by a constant factor of {factor:.6g}"), claim / factor
    has_loop = block.autodiff.jit and block.autodiff.iterates
    if has_loop and largest(claim - truth) < _UNCONVERGED * unit:
        sentence = "a loop stops before it has converged; tighten its tolerance, or pass atol"
        yield ("unconverged", sentence), truth


def _unstopped(block: Block) -> Block:
    """The same block of f without its `stop_gradient`s."""
    own = block.autodiff

    def function(floor: np.dtype | None, arrays: Arrays) -> Arrays:
        traced = jax.make_jaxpr(functools.partial(own.flat.function, floor))(arrays)
        return jaxpr_as_fun(without_stop_gradient(traced))(*arrays)

    flat = dataclasses.replace(own.flat, function=function)
    return dataclasses.replace(
        block, autodiff=Autodiff(flat, [block.mode], own.precision, jit=True)
    )


def _transposed(spec: ArraySpec, rows: Floats) -> Floats:
    if len(spec.shape) < 2 or spec.shape[-1] != spec.shape[-2]:
        return rows
    return rows.reshape(len(rows), *spec.shape, -1).swapaxes(-2, -3).reshape(rows.shape)
