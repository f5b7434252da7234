"""The central check: one program's derivatives against finite differences."""

import dataclasses
from collections.abc import Callable

import numpy as np

from jaxops.testing._diagnosis import Block, likely_cause, locate
from jaxops.testing._differences import Differences, Slopes
from jaxops.testing._judge import Judge, Verdict, both_values
from jaxops.testing._layout import Floats, Slot, spans
from jaxops.testing._options import MODE_NAMES
from jaxops.testing._probes import ROW_NAMES, dense_rows
from jaxops.testing._program import Program, Query
from jaxops.testing._report import GradientError
from jaxops.testing._rounding import measured_allowance, plain_allowance
from jaxops.testing._soundness import describe


def combined_error(rows: Floats, errors: Floats) -> Floats:
    """The error of `rows @ errors.T`.

    Independent errors add in quadrature. Adding their sizes instead would let one wrong entry hide
    among thousands. The factor is a margin, and the plain sum is still an upper bound.
    """
    unit = errors.max(axis=1, initial=np.finfo(float).tiny)  # or the squares could overflow
    shares = np.maximum(errors / unit[:, None], 1e-100)  # or underflow
    quadrature = np.sqrt(rows**2 @ (shares**2).T) * unit
    return np.minimum(3 * quadrature, np.abs(rows) @ errors.T)


@dataclasses.dataclass
class DifferenceCheck:
    """Judges the derivatives with respect to one input."""

    judge: Judge
    differences: Differences
    slot: int
    measured: dict[Query, Slopes]  # keyed by forward queries; the dense one is last
    cotangents: list[Query]
    rtol: float

    def run(self, program: Program, pushes: dict[Query, list[Query]], *, strict: bool) -> None:
        """Raise at the first mismatch. `strict` allows single entries no rounding beyond `rtol`."""
        for tangents, slopes in self.measured.items():
            for query in pushes[tangents]:
                self._forward(program, query, slopes, strict)
            for query in self.cotangents:
                self._reverse(program, query, tangents, slopes, strict)

    def _allowances(
        self, program: Program, query: Query, strict: bool
    ) -> tuple[Floats, Callable[[], Floats] | None]:
        answer = program.answer(query)
        plain = self.rtol * np.abs(answer)
        if not (strict and query.is_basis):
            plain += plain_allowance(program, query, answer)
        if strict:
            return plain, None
        return plain, lambda: measured_allowance(program, query, self.judge.options)

    def _forward(self, program: Program, query: Query, slopes: Slopes, strict: bool) -> None:
        plain, measured = self._allowances(program, query, strict)
        verdict = self.judge.compare(
            program.answer(query), slopes.value, plain + slopes.error, measured
        )
        self._record(verdict, program.outputs, query.mode, query.is_basis, "outputs")
        if not verdict.passed:
            row, column = verdict.worst
            output, span = next(
                (i, s) for i, s in enumerate(spans(program.outputs)) if column < s.stop
            )
            cotangent = np.eye(1, span.stop - span.start, column - span.start)[0]
            block = Block(program, query.mode, self.slot, output)
            place = describe(program, query, row, column)
            raise self._failure(block, verdict, query.rows[row], cotangent, place, strict)

    def _reverse(
        self, program: Program, query: Query, tangents: Query, slopes: Slopes, strict: bool
    ) -> None:
        assert query.slot is not None
        columns, span = spans(program.inputs)[self.slot], spans(program.outputs)[query.slot]
        plain, measured = self._allowances(program, query, strict and tangents.is_basis)
        truth = slopes.value[:, span] @ query.rows.T
        verdict = self.judge.compare(
            tangents.rows @ program.answer(query)[:, columns].T,
            truth,
            combined_error(tangents.rows, plain[:, columns])
            + combined_error(query.rows, slopes.error[:, span]).T
            + (self.rtol + (0 if strict else program.constants_eps)) * np.abs(truth),
            measured and (lambda: combined_error(tangents.rows, measured()[:, columns])),
        )
        output = program.outputs[query.slot]
        if query.is_basis == tangents.is_basis or not verdict.passed:
            rows = output.name if query.is_basis else f"cotangents of {output.name}"
            all_rows = [Slot(rows, (len(query.rows),), np.dtype(float))]
            self._record(verdict, all_rows, "rev", tangents.is_basis, rows)
        if not verdict.passed:
            row, column = verdict.worst
            block = Block(program, "rev", self.slot, query.slot)
            left = output.entry(column) if query.is_basis else f"a {ROW_NAMES[column]} cotangent"
            source = program.inputs[self.slot]
            right = source.entry(row) if tangents.is_basis else f"a {ROW_NAMES[row]} tangent"
            place = f"the Jacobian between {left} and {right}"
            raise self._failure(
                block, verdict, tangents.rows[row], query.rows[column], place, strict
            )

    def _record(
        self, verdict: Verdict, columns: list[Slot], mode: str, is_basis: bool, rows: str
    ) -> None:
        name = self.judge.problem.inputs[self.slot].name
        if is_basis or len(self.measured) == 1 or not verdict.passed:
            self.judge.record(verdict, columns, mode, name, "differences")
            self.judge.illustrate(verdict, mode, rows, name if is_basis else f"tangents of {name}")

    def _failure(
        self,
        block: Block,
        verdict: Verdict,
        tangent: Floats,
        cotangent: Floats,
        place: str,
        strict: bool,
    ) -> GradientError:
        source, target = block.program.inputs[self.slot], block.program.outputs[block.output]
        headline = f"{MODE_NAMES[block.mode]} is wrong for {source.name}"
        if strict:  # the caller goes on to a fairer check, so spend nothing on the message
            return self.judge.failure("mismatch", headline)
        column, row = locate(block, self.differences, tangent, cotangent)
        unit, counit = np.eye(1, source.size, column), np.eye(1, target.size, row)
        slopes = self.differences.along(self.slot, unit)
        claim = block.claimed(unit, counit)[0, 0]
        truth, error = (x[0, block.span][row] for x in (slopes.value, slopes.error))
        tolerance = error + max(self.rtol, 4 * block.program.eps) * abs(truth)
        if abs(claim - truth) > tolerance:
            place = f"d {target.entry(row)} / d {source.entry(column)}"
            values = both_values("the rule", claim, "differences give", truth, tolerance)
        else:  # each entry is right when asked for alone, and only their sum is wrong
            values = verdict.values("the rule", "differences give")
        details = [f"worst entry: {place}", values]
        dense, dense_slopes = list(self.measured.items())[-1]
        cotangents = dense_rows(target, np.ones(target.size), self.judge.options.rng("cause"))
        cause = likely_cause(block, dense.rows, cotangents, dense_slopes.value)
        if cause is None:
            return self.judge.failure("mismatch", headline, *details)
        name, sentence = cause
        details.append(f"likely cause: {sentence}")
        return self.judge.failure("mismatch", headline, *details, cause=name)
