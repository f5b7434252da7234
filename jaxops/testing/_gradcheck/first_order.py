"""The steps of a first-order check, in order, and the choice of the variants that they run."""

import dataclasses
import functools

import numpy as np

from . import consistency, preconditions
from .against_differences import DifferenceCheck
from .autodiff import CONSTANT_ROW, MAX_BASIS, Autodiff, Probe, dense_rows, has_small_jacobian
from .context import Context
from .coordinates import (
    FLOAT32,
    FLOAT64,
    ArraySpec,
    Floats,
    epsilon,
    largest,
    largest_per_array,
    magnitudes,
    signed_uniform,
    spans,
)
from .finite_differences import FiniteDifferences
from .linearity import require_linear
from .noise import hidden_epsilon, measure_noise
from .reference import Reference, choose_reference, rewrites
from .report import GradientError, GradientReport
from .staging import NATIVE, Precision

# Entries under this share of the largest are checked apart, and only for errors this large: a rule
# may be accurate to a rounding of its largest terms alone.
_FAINT, _GROSS = 1e-4, 0.05


class FirstOrderCheck:
    """Checks one flat function. A higher order is a first-order check of a derivative."""

    def __init__(self, ctx: Context) -> None:
        self.ctx, self.flat, self.options = ctx, ctx.flat, ctx.options
        preconditions.require_finite_point(ctx)
        self.native = _native_variant(ctx)
        for mode in self.options.modes:
            preconditions.require_types(ctx, self.native, mode)
        self.is_small = has_small_jacobian(self.flat)
        self.cotangents = self._cotangents()
        self.transformed = _transformed_variants(ctx, self.native)
        self._has_widened = False

    def run(self) -> None:
        reference = choose_reference(self.native, self.options)
        if reference.opaque:
            reference.eps = hidden_epsilon(reference, self.options.rng("noise"))
            self.native.eps = max(self.native.eps, reference.eps)
        noise = measure_noise(reference, self.options.rng("noise"))
        self.differences = FiniteDifferences(reference, noise, self.options.first_step)
        if self.flat.order == 1:
            self.ctx.report.full_jacobian = self.is_small
            names = {epsilon(dtype): dtype.name for dtype in (FLOAT32, FLOAT64)}
            self.ctx.report.difference_dtype = names.get(reference.eps, "half precision")
        for mode in self.options.modes:
            consistency.require_same_value(self.ctx, self.native, mode)
        # One input at a time, so that memory does not grow with the number of inputs.
        for index, spec in enumerate(self.flat.inputs):
            if spec.size and self.flat.value.size:
                self._check_input(index)
        if self._has_widened:
            for probe in self.cotangents:
                consistency.require_same_as_wide(self.ctx, self.native, self._widest, probe)
        self._check_linearity(self.cotangents)
        self._check_transforms(self.cotangents + [Probe(mode) for mode in self.options.modes])

    def _check_input(self, index: int) -> None:
        ctx, native, spec = self.ctx, self.native, self.flat.inputs[index]
        weights = magnitudes(self.flat.point[index])
        dense = Probe("fwd", index, dense_rows(spec, weights, self.options.rng(f"in{index}")))
        measured = {dense: self.differences.along(index, dense.rows)}
        rtol = self._relative_tolerance()
        if self.is_small:
            basis = Probe("fwd", index, np.eye(spec.size), is_basis=True)
            refine = bool(measured[dense].value.any())
            jacobian = self.differences.along(index, basis.rows, refine_zero=refine)
            measured = {basis: jacobian, **measured}
            negligible = rtol * _row_and_column_scale(jacobian.value, self.flat.outputs)
            for probe, slopes in measured.items():
                slopes.error += np.abs(probe.rows) @ negligible
        forward_modes = [mode for mode in self.options.modes if mode != "rev"]
        pushes = {
            q: [dataclasses.replace(q, mode=mode) for mode in forward_modes] for q in measured
        }
        forward = [probe for probes in pushes.values() for probe in probes]

        for probe, slopes in measured.items():
            preconditions.require_smooth(ctx, native, probe, slopes)
        for probe in forward + self.cotangents:
            preconditions.require_finite_derivative(ctx, native, probe)
        check = DifferenceCheck(ctx, self.differences, index, measured, self.cotangents, rtol)
        # If every entry is already right to five digits, a wider run has nothing to add.
        is_accurate = self.is_small and self._passes_strictly(check, pushes)
        verified = native if is_accurate else self._widest
        claims = self._steepest_claims(verified, index, forward)
        finest = next(iter(measured.values()))
        preconditions.require_resolved(ctx, self.differences, index, finest, claims)
        if not is_accurate:
            check.run(verified, pushes, strict=False)
        if not self.is_small:
            self._check_faint_entries(verified, index)
        if verified is not native:
            self._has_widened = True
            for probe in forward:
                consistency.require_same_as_wide(ctx, native, verified, probe)
        for push in pushes[dense]:
            for pull in self.cotangents:
                if not pull.is_basis:
                    consistency.require_transposes(ctx, verified, push, pull)
        self._check_linearity(pushes[dense])
        self._check_transforms(forward)
        for probe in forward:
            native.forget(probe)
            verified.forget(probe)

    def _check_faint_entries(self, autodiff: Autodiff, index: int) -> None:
        """Move only the entries whose gradient is said to be tiny, which a projection drowns."""
        ctx, spec, span = self.ctx, self.flat.inputs[index], spans(autodiff.inputs)[index]
        for pull in self.cotangents:
            sizes = np.abs(autodiff.evaluate(pull)[:CONSTANT_ROW, span]).max(axis=0)
            kinds = sizes == 0, (sizes > 0) & (sizes < _FAINT * sizes.max())
            if groups := [group for group in kinds if group.any() and not group.all()]:
                noise = signed_uniform(self.options.rng(f"faint{index}"), (spec.size,))
                push = Probe("fwd", index, noise * np.stack(groups))
                slopes = self.differences.along(index, push.rows, refine_zero=False)
                slopes.error += np.abs(slopes.jump)
                check = DifferenceCheck(
                    ctx, self.differences, index, {push: slopes}, [pull], _GROSS
                )
                # Errors on the scale of these entries would mislead in a report of success.
                report = dataclasses.replace(ctx.report, comparisons=[], pictures=[])
                check.ctx = dataclasses.replace(ctx, report=report)
                check.run(autodiff, {push: []}, strict=False)

    def _check_linearity(self, probes: list[Probe]) -> None:
        # A wider dtype has more range, and lets an iteration reach its bound on a larger seed.
        autodiff = self._widest if self._has_widened or self.native.iterates else self.native
        for probe in probes:
            if not probe.is_basis:
                require_linear(self.ctx, autodiff, probe)

    def _relative_tolerance(self) -> float:
        """A rule written for float32 may hold float32 constants, or stop iterating at 1e-5."""
        if self.native.eps == epsilon(FLOAT64):
            return 1e-8  # the relative error at which the search for a step stops in float64
        return 1e-5 if self.is_small else 1e-6  # one entry is a small part of a projection

    @functools.cached_property
    def _widest(self) -> Autodiff:
        """Compiled only if it is needed."""
        return _wide_variant(self.ctx, self.differences.reference, self.native)

    def _passes_strictly(self, check: DifferenceCheck, pushes: dict[Probe, list[Probe]]) -> bool:
        if self.cotangents and self.flat.value.size > MAX_BASIS:
            return False
        report = self.ctx.report
        trial = GradientReport(report.function, pictures=list(report.pictures))
        ctx = dataclasses.replace(self.ctx, report=trial)
        try:
            dataclasses.replace(check, ctx=ctx).run(self.native, pushes, strict=True)
        except GradientError:
            return False
        report.comparisons += trial.comparisons
        report.pictures = trial.pictures
        return True

    def _check_transforms(self, probes: list[Probe]) -> None:
        for transform, autodiff in self.transformed.items():
            for probe in probes:
                if not probe.is_basis:
                    consistency.require_same_under(
                        self.ctx, transform, self.native, autodiff, probe
                    )

    def _cotangents(self) -> list[Probe]:
        flat, probes = self.flat, []
        if "rev" not in self.options.modes or not any(spec.size for spec in flat.inputs):
            return []
        for i, (spec, span) in enumerate(zip(flat.outputs, spans(flat.outputs), strict=True)):
            if not spec.size:
                continue
            if self.is_small and flat.value.size <= MAX_BASIS:
                probes.append(Probe("rev", i, np.eye(spec.size), is_basis=True))
            sizes = magnitudes(flat.value[span])
            rows = dense_rows(spec, sizes.min() / sizes, self.options.rng(f"out{i}"))
            probes.append(Probe("rev", i, rows))
        return probes

    def _steepest_claims(self, autodiff: Autodiff, index: int, forward: list[Probe]) -> Floats:
        """For each output, the largest derivative that any mode claims."""
        claims = np.zeros(self.flat.value.size)
        for probe in forward:
            claims = np.maximum(claims, np.abs(autodiff.evaluate(probe)).max(axis=0))
        for probe in self.cotangents:
            assert probe.index is not None
            span = spans(autodiff.outputs)[probe.index]
            claims[span] = np.maximum(
                claims[span], largest(autodiff.evaluate(probe)[:, spans(autodiff.inputs)[index]])
            )
        return claims


def _row_and_column_scale(jacobian: Floats, outputs: list[ArraySpec]) -> Floats:
    """An entry is negligible only if both its input and its output have a far larger one."""
    of_input = largest_per_array(jacobian, outputs, by_row=True)
    return np.minimum(of_input, np.abs(jacobian).max(axis=0, keepdims=True))


def _native_variant(ctx: Context) -> Autodiff:
    """In the user's dtypes, and jitted if possible: it runs hundreds of probes far sooner."""
    try:
        autodiff = _build_and_run(ctx, NATIVE, jit=True)
    except Exception as error:  # if the fault is not jit's, the eager run raises it again
        _skip(ctx, "jit", error)
        autodiff = Autodiff(ctx.flat, ctx.options.modes, jit=False)
    # A rule gets no allowance for computing more coarsely than f does.
    autodiff.eps = autodiff.constants_eps = ctx.flat.eps
    return autodiff


def _wide_variant(ctx: Context, reference: Reference, native: Autodiff) -> Autodiff:
    """The rules in the precision of the reference, or as near to it as they will run."""
    if reference.precision.floor is None:
        return native
    fallbacks = rewrites(ctx.flat) if native.jit else []
    best = None
    for precision in dict.fromkeys([reference.precision, *fallbacks]):
        try:
            autodiff = _build_and_run(ctx, precision, jit=native.jit or precision.rewritten)
        except Exception:  # the rule refuses a dtype that f accepts
            continue
        if autodiff.eps <= reference.eps:
            autodiff.eps = reference.eps
            return autodiff
        best = best or autodiff
    return best or native


def _transformed_variants(ctx: Context, native: Autodiff) -> dict[str, Autodiff]:
    """For each transform, the variant to set against `native`."""
    variants = {}
    for transform in ctx.options.transforms if ctx.flat.order == 1 else ():
        if transform == "jit" and not native.jit:
            continue
        vmap = transform == "vmap"
        try:
            variants[transform] = _build_and_run(ctx, NATIVE, jit=vmap and native.jit, vmap=vmap)
        except Exception as error:  # JAX's checker accepts such functions, so this one does too
            _skip(ctx, transform, error)
    ctx.report.transforms += variants
    return variants


def _build_and_run(
    ctx: Context, precision: Precision, *, jit: bool, vmap: bool = False
) -> Autodiff:
    autodiff = Autodiff(ctx.flat, ctx.options.modes, precision, jit=jit, vmap=vmap)
    for mode in autodiff.modes:
        autodiff.raw_results(mode)
    return autodiff


def _skip(ctx: Context, transform: str, error: Exception) -> None:
    if transform in ctx.options.transforms and ctx.flat.order == 1:
        first_line = str(error).partition("\n")[0][:200]
        ctx.report.skipped[transform] = f"{type(error).__name__}: {first_line}"
