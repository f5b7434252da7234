"""Directional derivatives by extrapolated differences, with an error bound for every entry.

A window is three central differences, at steps h, 2h and 4h. Richardson extrapolation gives the
slope, and the same samples give the jump between the left and the right slope. From a first window
the search goes down while curvature or a nearby kink spoils an entry, and up while noise does.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from .coordinates import (
    FLOAT32,
    FLOAT64,
    Floats,
    Mask,
    epsilon,
    largest,
    largest_per_array,
    magnitudes,
)
from .reference import Reference

_MAX_WINDOWS = 512  # in each direction; enough to cross the whole range of float64
_STEEPEST_NOISE = 1e300  # keeps the noise of a huge output over a tiny step from overflowing
_CHUNK = 2**18  # entries searched together; it bounds the memory of the temporaries


class _Tuning(NamedTuple):
    coarsest_eps: float
    stride: float  # the ratio of one window's step to the next one's
    goal: float  # the relative error at which the search stops
    # In multiples of the noise:
    margin: float  # what is added to the error bound
    within_noise: float  # a misfit up to this may be noise alone
    far_above_noise: float  # and one over this is surely the function's own
    repeats: int = 1  # windows of about the same step, averaged so that less margin is needed


# Empirical. Longer strides and looser goals save evaluations; wider margins trade sensitivity for
# fewer false alarms. Half precision has few usable steps and no digits to spare, so it averages.
_TUNINGS = (
    _Tuning(epsilon(FLOAT64), 16, 1e-8, margin=6, within_noise=24, far_above_noise=1000),
    _Tuning(epsilon(FLOAT32), 4, 3e-5, margin=6, within_noise=24, far_above_noise=24),
    _Tuning(math.inf, 2, 3e-3, margin=0.75, within_noise=8, far_above_noise=16, repeats=12),
)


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
    error: Floats


@dataclasses.dataclass
class FiniteDifferences:
    reference: Reference
    noise: Floats
    first_step: float | None = None

    def __post_init__(self) -> None:
        self._tuning = next(t for t in _TUNINGS if self.reference.eps <= t.coarsest_eps)

    def along(self, index: int, rows: Floats, *, refine_zero: bool = True) -> Slopes:
        """The derivatives along `rows`, which are directions for the input `index`."""
        slopes = Slopes(*np.zeros((4, len(rows), self.noise.size)))
        count = max(1, _CHUNK // max(self.noise.size, rows.shape[1], 1))
        steepest = np.zeros(self.noise.size)
        for start in range(0, len(rows), count):
            chunk = slice(start, start + count)
            view = Slopes(*(array[chunk] for array in vars(slopes).values()))
            self._search(index, rows[chunk], view, steepest, refine_zero)
            steepest = np.maximum(steepest, self._scale(view.value))
        return slopes

    def _scale(self, slopes: Floats) -> Floats:
        return largest_per_array(slopes, self.reference.flat.outputs)

    def _search(
        self, index: int, rows: Floats, best: Slopes, steepest: Floats, refine_zero: bool
    ) -> None:
        eps = self.reference.eps
        # The step at which each coordinate would move by its own size.
        reaches = magnitudes(self.reference.flat.point[index]) / np.abs(rows)
        middle = np.array([np.median(r[np.isfinite(r)]) for r in reaches])
        # eps**0.25 balances rounding against truncation for a third-order misfit; the cap keeps
        # half precision local. Not round numbers, or a periodic function could look constant.
        steps = middle * min(0.0917, 0.777 * eps**0.25)
        if self.first_step:
            steps = np.full_like(steps, self.first_step)
        first = self._window(index, rows, steps)
        best.value[:], best.error[:] = first.value, first.error
        best.secant[:] = np.maximum(first.chord - 8 * first.noise, 0)  # a margin over the noise
        # A step must survive rounding: two units in the last place, or 2**10 of them in float64.
        lowest = reaches.min(axis=1) * max(2 * eps, 2.0**-42)
        self._descend(index, rows, steps, lowest, first, best)
        quiet = first.misfit <= self._tuning.within_noise * first.noise
        quiet &= best.error > self._tuning.goal * steepest
        # A window spans four steps, so a local step is a quarter of the point's size, or of 1.
        self._climb(index, rows, steps, np.maximum(middle, 1) / 4, quiet, best, refine_zero)

    def _descend(
        self, index: int, rows: Floats, steps: Floats, lowest: Floats, last: _Window, best: Slopes
    ) -> None:
        def is_rough(window: _Window) -> Mask:
            explained = self._tuning.within_noise * window.noise
            return window.misfit > explained + self._tuning.goal * np.abs(window.value)

        def clear_jump(window: _Window) -> Floats:
            return window.jump * (np.abs(window.jump) > self._tuning.far_above_noise * window.noise)

        rough, last_jump = is_rough(last), clear_jump(last)
        for _ in range(_MAX_WINDOWS):
            steps = steps / self._tuning.stride
            active = rough.any(axis=1) & (steps >= lowest)
            if not active.any():
                return
            new = self._window(index, rows[active], steps[active])
            value, error, kink = best.value[active], best.error[active], best.jump[active]
            # Where two windows contradict each other, the closer view is the derivative.
            better = (new.error < error) | (np.abs(new.value - value) > new.error + error)
            best.value[active] = np.where(better, new.value, value)
            best.error[active] = np.where(better, new.error, error)
            # Curvature fades as the step shrinks, and so does a kink that the step no longer
            # reaches. A kink at the point itself stays. A stride at least halves the former, so 0.7
            # parts the two. A kink is dropped once it halves with 12 noises to spare, about 2.5
            # standard deviations of the jump.
            jump, before = clear_jump(new), last_jump[active]
            stays = (before != 0) & (np.abs(jump) > 0.7 * np.abs(before))
            faded = np.abs(new.jump) + 12 * new.noise < 0.5 * np.abs(kink)
            best.jump[active] = np.where(stays, jump, np.where(faded, 0.0, kink))
            last_jump[active] = jump
            beyond_noise = new.misfit > self._tuning.far_above_noise * new.noise
            rough[active] &= is_rough(new) & (better | beyond_noise)

    def _climb(
        self,
        index: int,
        rows: Floats,
        steps: Floats,
        local: Floats,
        quiet: Mask,
        best: Slopes,
        refine_zero: bool,
    ) -> None:
        # Empirical: going past a local step resolves weaker slopes, but costs evaluations. A tiny
        # entry must move as far as a huge one to show beside its rounding.
        highest = np.maximum(64 * local, largest(self.reference.flat.point[index]) / 4)
        for _ in range(_MAX_WINDOWS):
            scale = self._scale(best.value)
            quiet &= (best.error > self._tuning.goal * scale) & ((scale > 0) | refine_zero)
            steps = steps * self._tuning.stride
            active = quiet.any(axis=1) & (steps <= highest)
            if not active.any():
                return
            new = self._window(index, rows[active], steps[active])
            value, error = best.value[active], best.error[active]
            agrees = np.abs(new.value - value) <= new.error + error
            steady = quiet[active] & agrees
            # From afar any bounded function looks flat, so there a slope must be known to 10%.
            is_clear = new.error < 0.1 * self._scale(new.value)
            better = steady & (new.error < error) & (is_clear | (steps <= local)[active, None])
            best.value[active] = np.where(better, new.value, value)
            best.error[active] = np.where(better, new.error, error)
            quiet[active] = steady & (new.misfit <= self._tuning.within_noise * new.noise)

    def _window(self, index: int, rows: Floats, steps: Floats) -> _Window:
        reference, repeats = self.reference, self._tuning.repeats
        x = reference.flat.point[index]
        value, drift, jump, chord = np.zeros((4, len(rows), self.noise.size))
        # Repeats spread over 0.625 to 1.375 steps, so that each rounds differently.
        for stretch in 1 + 0.75 * ((np.arange(repeats) + 0.5) / repeats - 0.5):
            h = stretch * steps[:, None]
            for multiple, (for_value, for_drift, for_jump) in _WEIGHTS.items():
                right, left = (
                    (reference.moved(index, x + rows * step) - reference.value) / (repeats * h)
                    for step in (multiple * h, -multiple * h)
                )
                odd = right - left
                value += for_value * odd
                drift += for_drift * odd
                jump += for_jump * (right + left)
            chord += np.maximum(np.abs(right), np.abs(left)) / multiple
        # The rounding of f(0) is in every repeat's jump (weight about 3), but not in the slope.
        faked = np.minimum(self.noise / steps[:, None], _STEEPEST_NOISE)
        misfit = np.abs(drift) + np.maximum(np.abs(jump) - 3 * faked, 0)
        noise = faked + reference.eps * chord
        window = _Window(value, jump, misfit, noise, chord, misfit + self._tuning.margin * noise)
        broken = ~np.isfinite(misfit)
        if broken.any():
            for array in vars(window).values():
                array[broken] = 0.0
            window.misfit[broken] = window.error[broken] = np.inf
        return window


# For each multiple k of h, the weights of f(kh) - f(-kh) in the slope and in the drift between its
# two fourth-order estimates, and of f(kh) + f(-kh) - 2 f(0) in the jump. They cancel the other
# terms of the Taylor series up to the fourth power.
_WEIGHTS = {1: (32 / 45, 2 / 3, 16 / 7), 2: (-1 / 9, -5 / 12, -5 / 7), 4: (1 / 360, 1 / 24, 1 / 28)}
