"""The central check: automatic derivatives against finite differences."""

import dataclasses
from collections.abc import Callable

import numpy as np

from .autodiff import ROW_NAMES, Autodiff, Probe, dense_rows, describe
from .context import Context, Verdict, both_values
from .coordinates import ArraySpec, Floats, spans
from .diagnosis import Block, likely_cause, locate
from .finite_differences import FiniteDifferences, Slopes
from .options import MODE_NAMES
from .report import GradientError
from .tolerances import combined_error, measured_allowance, plain_allowance


@dataclasses.dataclass
class DifferenceCheck:
    """Checks the derivatives with respect to one input."""

    ctx: Context
    differences: FiniteDifferences
    index: int
    measured: dict[Probe, Slopes]  # keyed by forward probes; the dense one is last
    cotangents: list[Probe]
    rtol: float

    def run(self, autodiff: Autodiff, pushes: dict[Probe, list[Probe]], *, strict: bool) -> None:
        """Raise at the first mismatch. `strict` allows single entries no rounding beyond `rtol`."""
        for tangents, slopes in self.measured.items():
            for probe in pushes[tangents]:
                self._forward(autodiff, probe, slopes, strict)
            for probe in self.cotangents:
                self._reverse(autodiff, probe, tangents, slopes, strict)

    def _allowances(
        self, autodiff: Autodiff, probe: Probe, strict: bool
    ) -> tuple[Floats, Callable[[], Floats] | None]:
        result = autodiff.evaluate(probe)
        plain = self.rtol * np.abs(result)
        if not (strict and probe.is_basis):
            plain += plain_allowance(autodiff, probe, result)
        if strict:
            return plain, None
        return plain, lambda: measured_allowance(autodiff, probe, self.ctx.options)

    def _forward(self, autodiff: Autodiff, probe: Probe, slopes: Slopes, strict: bool) -> None:
        plain, measured = self._allowances(autodiff, probe, strict)
        verdict = self.ctx.compare(
            autodiff.evaluate(probe), slopes.value, plain + slopes.error, measured
        )
        self._record(verdict, autodiff.outputs, probe.mode, probe.is_basis, "outputs")
        if not verdict.passed:
            row, column = verdict.worst
            output, span = next(
                (i, s) for i, s in enumerate(spans(autodiff.outputs)) if column < s.stop
            )
            cotangent = np.eye(1, span.stop - span.start, column - span.start)[0]
            block = Block(autodiff, probe.mode, self.index, output)
            place = describe(autodiff, probe, row, column)
            raise self._failure(block, verdict, probe.rows[row], cotangent, place, strict)

    def _reverse(
        self, autodiff: Autodiff, probe: Probe, tangents: Probe, slopes: Slopes, strict: bool
    ) -> None:
        assert probe.index is not None
        columns, span = spans(autodiff.inputs)[self.index], spans(autodiff.outputs)[probe.index]
        plain, measured = self._allowances(autodiff, probe, strict and tangents.is_basis)
        truth = slopes.value[:, span] @ probe.rows.T
        verdict = self.ctx.compare(
            tangents.rows @ autodiff.evaluate(probe)[:, columns].T,
            truth,
            combined_error(tangents.rows, plain[:, columns])
            + combined_error(probe.rows, slopes.error[:, span]).T
            + (self.rtol + (0 if strict else autodiff.constants_eps)) * np.abs(truth),
            measured and (lambda: combined_error(tangents.rows, measured()[:, columns])),
        )
        output = autodiff.outputs[probe.index]
        if probe.is_basis == tangents.is_basis or not verdict.passed:
            rows = output.name if probe.is_basis else f"cotangents of {output.name}"
            all_rows = [ArraySpec(rows, (len(probe.rows),), np.dtype(float))]
            self._record(verdict, all_rows, "rev", tangents.is_basis, rows)
        if not verdict.passed:
            row, column = verdict.worst
            block = Block(autodiff, "rev", self.index, probe.index)
            left = output.entry(column) if probe.is_basis else f"a {ROW_NAMES[column]} cotangent"
            source = autodiff.inputs[self.index]
            right = source.entry(row) if tangents.is_basis else f"a {ROW_NAMES[row]} tangent"
            place = f"the Jacobian between {left} and {right}"
            raise self._failure(
                block, verdict, tangents.rows[row], probe.rows[column], place, strict
            )

    def _record(
        self, verdict: Verdict, columns: list[ArraySpec], mode: str, is_basis: bool, rows: str
    ) -> None:
        name = self.ctx.flat.inputs[self.index].name
        if is_basis or len(self.measured) == 1 or not verdict.passed:
            self.ctx.record(verdict, columns, mode, name, "differences")
            self.ctx.illustrate(verdict, mode, rows, name if is_basis else f"tangents of {name}")

    def _failure(
        self,
        block: Block,
        verdict: Verdict,
        tangent: Floats,
        cotangent: Floats,
        place: str,
        strict: bool,
    ) -> GradientError:
        source, target = block.autodiff.inputs[self.index], block.autodiff.outputs[block.output]
        headline = f"{MODE_NAMES[block.mode]} is wrong for {source.name}"
        if strict:  # the caller goes on to a fairer check, so spend nothing on the message
            return self.ctx.failure("mismatch", headline)
        column, row = locate(block, self.differences, tangent, cotangent)
        unit, counit = np.eye(1, source.size, column), np.eye(1, target.size, row)
        slopes = self.differences.along(self.index, unit)
        claim = block.claimed(unit, counit)[0, 0]
        truth, error = (x[0, block.span][row] for x in (slopes.value, slopes.error))
        # A few roundings of the claim. This picks the message; the verdict is already in.
        tolerance = error + max(self.rtol, 4 * block.autodiff.eps) * abs(truth)
        if abs(claim - truth) > tolerance:
            place = f"d {target.entry(row)} / d {source.entry(column)}"
            values = both_values("the rule", claim, "differences give", truth, tolerance)
        else:  # each entry is right when asked for alone, and only their sum is wrong
            values = verdict.values("the rule", "differences give")
        details = [f"worst entry: {place}", values]
        dense, dense_slopes = list(self.measured.items())[-1]
        cotangents = dense_rows(target, np.ones(target.size), self.ctx.options.rng("cause"))
        cause = likely_cause(block, dense.rows, cotangents, dense_slopes.value)
        if cause is None:
            return self.ctx.failure("mismatch", headline, *details)
        name, sentence = cause
        details.append(f"likely cause: {sentence}")
        return self.ctx.failure("mismatch", headline, *details, cause=name)
