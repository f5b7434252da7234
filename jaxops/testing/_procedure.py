"""The steps of a first-order check, in order."""

import dataclasses
import functools

import numpy as np

from jaxops.testing import _agreement as agreement
from jaxops.testing import _soundness as soundness
from jaxops.testing._against_differences import DifferenceCheck
from jaxops.testing._differences import Differences
from jaxops.testing._judge import Judge
from jaxops.testing._layout import (
    FLOAT32,
    FLOAT64,
    Floats,
    Slot,
    epsilon,
    largest,
    largest_per_slot,
    magnitudes,
    spans,
)
from jaxops.testing._noise import hidden_epsilon, measure_noise
from jaxops.testing._probes import MAX_BASIS, dense_rows, has_small_jacobian
from jaxops.testing._program import Program, Query
from jaxops.testing._program_choice import native_program, transformed_programs, wide_program
from jaxops.testing._reference import choose_reference
from jaxops.testing._report import GradientError, GradientReport


class Procedure:
    def __init__(self, judge: Judge) -> None:
        self.judge, self.problem, self.options = judge, judge.problem, judge.options
        soundness.require_finite_point(judge)
        self.native = native_program(judge)
        for mode in self.options.modes:
            soundness.require_types(judge, self.native, mode)
        self.is_small = has_small_jacobian(self.problem)
        self.cotangents = self._cotangents()
        self.transformed = transformed_programs(judge, self.native)
        self._has_widened = False

    def run(self) -> None:
        reference = choose_reference(self.native, self.options)
        if reference.opaque:
            reference.eps = hidden_epsilon(reference, self.options.rng("noise"))
            self.native.eps = max(self.native.eps, reference.eps)
        noise = measure_noise(reference, self.options.rng("noise"))
        self.differences = Differences(reference, noise, self.options.first_step)
        if self.problem.order == 1:
            self.judge.report.full_jacobian = self.is_small
            names = {epsilon(dtype): dtype.name for dtype in (FLOAT32, FLOAT64)}
            self.judge.report.difference_dtype = names.get(reference.eps, "half precision")
        for mode in self.options.modes:
            agreement.require_same_value(self.judge, self.native, mode)
        # One input at a time, so that memory does not grow with the number of inputs.
        for slot, described in enumerate(self.problem.inputs):
            if described.size and self.problem.value.size:
                self._check_input(slot)
        if self._has_widened:
            for query in self.cotangents:
                agreement.require_same_as_wide(self.judge, self.native, self._widest, query)
        self._check_transforms(self.cotangents + [Query(mode) for mode in self.options.modes])

    def _check_input(self, slot: int) -> None:
        judge, native, described = self.judge, self.native, self.problem.inputs[slot]
        weights = magnitudes(self.problem.point[slot])
        dense = Query("fwd", slot, dense_rows(described, weights, self.options.rng(f"in{slot}")))
        measured = {dense: self.differences.along(slot, dense.rows)}
        rtol = self._relative_tolerance()
        if self.is_small:
            basis = Query("fwd", slot, np.eye(described.size), is_basis=True)
            refine = bool(measured[dense].value.any())
            jacobian = self.differences.along(slot, basis.rows, refine_flat=refine)
            measured = {basis: jacobian, **measured}
            negligible = rtol * _row_and_column_scale(jacobian.value, self.problem.outputs)
            for query, slopes in measured.items():
                slopes.error += np.abs(query.rows) @ negligible
        forward_modes = [mode for mode in self.options.modes if mode != "rev"]
        pushes = {
            q: [dataclasses.replace(q, mode=mode) for mode in forward_modes] for q in measured
        }
        forward = [query for queries in pushes.values() for query in queries]

        for query, slopes in measured.items():
            soundness.require_smooth(judge, native, query, slopes)
        for query in forward + self.cotangents:
            soundness.require_finite_answer(judge, native, query)
        check = DifferenceCheck(judge, self.differences, slot, measured, self.cotangents, rtol)
        # If every entry is already right to five digits, a wider run has nothing to add.
        settled = self.is_small and self._passes_strictly(check, pushes)
        verified = native if settled else self._widest
        claims = self._steepest_claims(verified, slot, forward)
        finest = next(iter(measured.values()))
        soundness.require_resolved(judge, self.differences, slot, finest, claims)
        if not settled:
            check.run(verified, pushes, strict=False)
        if verified is not native:
            self._has_widened = True
            for query in forward:
                agreement.require_same_as_wide(judge, native, verified, query)
        for push in pushes[dense]:
            for pull in self.cotangents:
                if not pull.is_basis:
                    agreement.require_transposes(judge, verified, push, pull)
        self._check_transforms(forward)
        for query in forward:
            native.forget(query)
            verified.forget(query)

    def _relative_tolerance(self) -> float:
        """A rule written for float32 may hold float32 constants, or stop iterating at 1e-5."""
        if self.native.eps == epsilon(FLOAT64):
            return 1e-8
        return 1e-5 if self.is_small else 1e-6  # one entry is a small part of a projection

    @functools.cached_property
    def _widest(self) -> Program:
        """Compiled only if it is needed."""
        return wide_program(self.judge, self.differences.reference, self.native)

    def _passes_strictly(self, check: DifferenceCheck, pushes: dict[Query, list[Query]]) -> bool:
        if self.cotangents and self.problem.value.size > MAX_BASIS:
            return False
        report = self.judge.report
        trial = GradientReport(report.function, pictures=list(report.pictures))
        judge = dataclasses.replace(self.judge, report=trial)
        try:
            dataclasses.replace(check, judge=judge).run(self.native, pushes, strict=True)
        except GradientError:
            return False
        report.comparisons += trial.comparisons
        report.pictures = trial.pictures
        return True

    def _check_transforms(self, queries: list[Query]) -> None:
        for transform, program in self.transformed.items():
            for query in queries:
                if not query.is_basis:
                    agreement.require_same_under(self.judge, transform, self.native, program, query)

    def _cotangents(self) -> list[Query]:
        problem, queries = self.problem, []
        if "rev" not in self.options.modes or not any(slot.size for slot in problem.inputs):
            return []
        for i, (slot, span) in enumerate(zip(problem.outputs, spans(problem.outputs), strict=True)):
            if not slot.size:
                continue
            if self.is_small and problem.value.size <= MAX_BASIS:
                queries.append(Query("rev", i, np.eye(slot.size), is_basis=True))
            sizes = magnitudes(problem.value[span])
            rows = dense_rows(slot, sizes.min() / sizes, self.options.rng(f"out{i}"))
            queries.append(Query("rev", i, rows))
        return queries

    def _steepest_claims(self, program: Program, slot: int, forward: list[Query]) -> Floats:
        """For each output, the largest derivative that any mode claims."""
        claims = np.zeros(self.problem.value.size)
        for query in forward:
            claims = np.maximum(claims, np.abs(program.answer(query)).max(axis=0))
        for query in self.cotangents:
            assert query.slot is not None
            span = spans(program.outputs)[query.slot]
            claims[span] = np.maximum(
                claims[span], largest(program.answer(query)[:, spans(program.inputs)[slot]])
            )
        return claims


def _row_and_column_scale(jacobian: Floats, outputs: list[Slot]) -> Floats:
    """An entry is negligible only if both its input and its output have a far larger one."""
    of_input = largest_per_slot(jacobian, outputs, by_row=True)
    return np.minimum(of_input, np.abs(jacobian).max(axis=0, keepdims=True))
