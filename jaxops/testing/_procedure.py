"""The steps of a first-order check, in order."""

import dataclasses

import numpy as np

from jaxops.testing import _agreement as agreement
from jaxops.testing import _soundness as soundness
from jaxops.testing._against_differences import DifferenceCheck
from jaxops.testing._differences import Differences
from jaxops.testing._judge import Judge
from jaxops.testing._layout import FLOAT32, FLOAT64, Floats, epsilon, largest, magnitudes, spans
from jaxops.testing._noise import hides_float32, measure_noise
from jaxops.testing._probes import MAX_BASIS, dense_rows, has_small_jacobian
from jaxops.testing._program import Program, Query
from jaxops.testing._programs import native_program, transformed_programs, wide_program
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
        self._wide: Program | None = None  # compiled only if it is needed

    def run(self) -> None:
        reference = choose_reference(self.native, self.options)
        if reference.opaque and hides_float32(reference, self.options.rng("noise")):
            reference.eps = epsilon(FLOAT32)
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
        if self._wide is not None:
            for query in self.cotangents:
                agreement.require_same_as_wide(self.judge, self.native, self._wide, query)
        self._check_transforms(self.cotangents + [Query(mode) for mode in self.options.modes])

    def _check_input(self, slot: int) -> None:
        judge, native, described = self.judge, self.native, self.problem.inputs[slot]
        weights = magnitudes(self.problem.point[slot])
        dense = Query("fwd", slot, dense_rows(described, weights, self.options.rng(f"in{slot}")))
        measured = {dense: self.differences.along(slot, dense.rows)}
        if self.is_small:
            basis = Query("fwd", slot, np.eye(described.size), is_basis=True)
            refine = bool(measured[dense].value.any())
            measured = {
                basis: self.differences.along(slot, basis.rows, refine_flat=refine),
                **measured,
            }
        forward_modes = [mode for mode in self.options.modes if mode != "rev"]
        pushes = {
            q: [dataclasses.replace(q, mode=mode) for mode in forward_modes] for q in measured
        }
        forward = [query for queries in pushes.values() for query in queries]

        for query, slopes in measured.items():
            soundness.require_smooth(judge, native, query, slopes)
        for query in forward + self.cotangents:
            soundness.require_finite_answer(judge, native, query)
        # A rule written for float32 may hold float32 constants.
        rtol = 1e-8 if native.eps == epsilon(FLOAT64) else 1e-6
        check = DifferenceCheck(judge, self.differences, slot, measured, self.cotangents, rtol)
        verified = self._verify(check, pushes)
        claims = self._steepest_claims(verified, slot, forward)
        soundness.require_resolved(
            judge, self.differences, slot, next(iter(measured.values())), claims
        )
        if verified is not native:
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

    def _verify(self, check: DifferenceCheck, pushes: dict[Query, list[Query]]) -> Program:
        """Set the rule against the differences, and return the program that did so."""
        reference = self.differences.reference
        if reference.precision.floor is not None and self._wide is None:
            # If every single entry is right to six digits as it is, a wider run has nothing to add.
            if self.is_small and self._passes_strictly(check, pushes):
                return self.native
            self._wide = wide_program(self.judge, reference, self.native)
        program = self._wide or self.native
        check.run(program, pushes, strict=False)
        return program

    def _passes_strictly(self, check: DifferenceCheck, pushes: dict[Query, list[Query]]) -> bool:
        if self.cotangents and self.problem.value.size > MAX_BASIS:
            return False
        report, trial = (
            self.judge.report,
            GradientReport("", pictures=list(self.judge.report.pictures)),
        )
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
