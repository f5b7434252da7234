"""Directional derivatives by extrapolated differences, with an error bound for every entry.

A window is three central differences, at steps h, 2h and 4h. Richardson extrapolation gives the
slope, and the same samples give the jump between the left and the right slope. From a first window
the search goes down while curvature or a nearby kink spoils an entry, and up while noise does.
"""

import dataclasses

import numpy as np

from jaxops.testing._layout import FLOAT32, Floats, Mask, epsilon, largest_per_slot, magnitudes
from jaxops.testing._reference import Reference

_MAX_WINDOWS = 24  # in each direction
_CHUNK = 2**18  # entries searched together; it bounds the memory of the temporaries


@dataclasses.dataclass
class Slopes:
    """One row for each direction and one column for each output."""

    value: Floats
    error: Floats  # inf where no step gave finite values
    jump: Floats  # the right slope less the left one at a kink, elsewhere 0
    secant: Floats  # the steepest chord that stands out of the noise


@dataclasses.dataclass
class _Window:
    value: Floats
    jump: Floats
    misfit: Floats  # what the extrapolation cannot explain
    noise: Floats  # the slope that noise alone can fake at this step
    chord: Floats

    @property
    def error(self) -> Floats:
        return self.misfit + 6 * self.noise


@dataclasses.dataclass
class Differences:
    reference: Reference
    noise: Floats
    first_step: float | None = None

    def __post_init__(self) -> None:
        eps = self.reference.eps
        self._is_double = eps < epsilon(FLOAT32)
        self._stride = 16.0 if self._is_double else 4.0
        self._goal = 1e-8 if self._is_double else 3e-5
        self._far_above_noise = 1000.0 if self._is_double else 24.0

    def along(self, slot: int, rows: Floats, *, refine_flat: bool = True) -> Slopes:
        """The derivatives along `rows`, which are directions for the input `slot`."""
        slopes = Slopes(*np.zeros((4, len(rows), self.noise.size)))
        count = max(1, _CHUNK // max(self.noise.size, rows.shape[1], 1))
        for start in range(0, len(rows), count):
            chunk = slice(start, start + count)
            view = Slopes(*(array[chunk] for array in vars(slopes).values()))
            self._search(slot, rows[chunk], view, refine_flat)
        return slopes

    def _search(self, slot: int, rows: Floats, best: Slopes, refine_flat: bool) -> None:
        eps = self.reference.eps
        # The step at which each coordinate would move by its own size.
        reaches = magnitudes(self.reference.problem.point[slot]) / np.abs(rows)
        middle = np.array([np.median(r[np.isfinite(r)]) for r in reaches])
        # Not a round number, or a periodic function could look constant.
        steps = middle * min(0.0917, 0.777 * eps**0.25)
        if self.first_step:
            steps = np.full_like(steps, self.first_step)
        first = self._window(slot, rows, steps)
        best.value[:], best.error[:] = first.value, first.error
        best.secant[:] = np.maximum(first.chord - 8 * first.noise, 0)
        lowest = reaches.min(axis=1) * max(2 * eps, 2.0**-42)
        self._descend(slot, rows, steps, lowest, first, best)
        quiet = first.misfit <= 24 * first.noise
        self._climb(slot, rows, steps, 16 * np.maximum(middle, 1), quiet, best, refine_flat)

    def _descend(
        self, slot: int, rows: Floats, steps: Floats, lowest: Floats, last: _Window, best: Slopes
    ) -> None:
        def is_rough(window: _Window) -> Mask:
            return window.misfit > 24 * window.noise + self._goal * np.abs(window.value)

        def clear_jump(window: _Window) -> Floats:
            return window.jump * (np.abs(window.jump) > self._far_above_noise * window.noise)

        rough, last_jump = is_rough(last), clear_jump(last)
        for _ in range(_MAX_WINDOWS):
            steps = steps / self._stride
            active = rough.any(axis=1) & (steps >= lowest)
            if not active.any():
                return
            new = self._window(slot, rows[active], steps[active])
            value, error, kink = best.value[active], best.error[active], best.jump[active]
            # Where two windows contradict each other, the closer view is the derivative.
            better = (new.error < error) | (np.abs(new.value - value) > new.error + error)
            best.value[active] = np.where(better, new.value, value)
            best.error[active] = np.where(better, new.error, error)
            # Curvature fades as the step shrinks, and so does a kink that the step no longer
            # reaches. A kink at the point itself stays.
            jump, before = clear_jump(new), last_jump[active]
            stays = (before != 0) & (np.abs(jump) > 0.7 * np.abs(before))
            faded = np.abs(new.jump) + 12 * new.noise < 0.5 * np.abs(kink)
            best.jump[active] = np.where(stays, jump, np.where(faded, 0.0, kink))
            last_jump[active] = jump
            beyond_noise = new.misfit > self._far_above_noise * new.noise
            rough[active] &= is_rough(new) & (better | beyond_noise)

    def _climb(
        self,
        slot: int,
        rows: Floats,
        steps: Floats,
        highest: Floats,
        quiet: Mask,
        best: Slopes,
        refine_flat: bool,
    ) -> None:
        for _ in range(_MAX_WINDOWS):
            scale = largest_per_slot(best.value, self.reference.problem.outputs)
            quiet &= (best.error > self._goal * scale) & ((scale > 0) | refine_flat)
            steps = steps * self._stride
            active = quiet.any(axis=1) & (steps <= highest)
            if not active.any():
                return
            new = self._window(slot, rows[active], steps[active])
            value, error = best.value[active], best.error[active]
            agrees = np.abs(new.value - value) <= new.error + error
            better = quiet[active] & agrees & (new.error < error)
            best.value[active] = np.where(better, new.value, value)
            best.error[active] = np.where(better, new.error, error)
            quiet[active] = better & (new.misfit <= 24 * new.noise)

    def _window(self, slot: int, rows: Floats, steps: Floats) -> _Window:
        reference, x = self.reference, self.reference.problem.point[slot]

        def rise(multiple: int) -> Floats:
            moved = x + rows * (multiple * steps[:, None])
            return reference.moved(slot, moved) - reference.value

        # With odd(k) = f(kh) - f(-kh) and even(k) = f(kh) + f(-kh) - 2 f(0), these weights cancel
        # the terms of the Taylor series up to the fourth power.
        value, drift, jump = np.zeros((3, len(rows), self.noise.size))
        for multiple, (for_value, for_drift, for_jump) in _WEIGHTS.items():
            right, left = rise(multiple), rise(-multiple)
            odd = right - left
            value += for_value * odd
            drift += for_drift * odd
            jump += for_jump * (right + left)
        h = steps[:, None]
        height = np.maximum(np.abs(right), np.abs(left))
        misfit = (np.abs(drift) + np.abs(jump)) / h
        window = _Window(
            value / h, jump / h, misfit, (self.noise + reference.eps * height) / h, height / (4 * h)
        )
        broken = ~np.isfinite(misfit)
        if broken.any():
            for array in vars(window).values():
                array[broken] = 0.0
            window.misfit[broken] = np.inf
        return window


# multiple of h: weights for the slope, for the drift between its two fourth-order estimates, and
# for the jump
_WEIGHTS = {1: (32 / 45, 2 / 3, 16 / 7), 2: (-1 / 9, -5 / 12, -5 / 7), 4: (1 / 360, 1 / 24, 1 / 28)}
