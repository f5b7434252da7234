"""Runs the checks of an op: all into one report, or one by one as test cases."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any
from unittest import SkipTest

import jax

from jaxops import registry
from jaxops.registry.own import Op, dtype_names
from jaxops.testing._checks import BAD_INPUT, CHECKS, Subject, accepted_bad_calls
from jaxops.testing._op_report import DtypeResult, OpReport

Function = Callable[..., Any]
Names = str | Sequence[str]

_OF_JAXOPS = ("value", "gradient", "implementations", BAD_INPUT)  # its tests run the others
_OF_OWN = tuple(check for check in CHECKS if check != "implementations")


@dataclasses.dataclass(frozen=True)
class OpCase:
    """One check in one dtype. Call it: it raises `AssertionError`, or `unittest.SkipTest`."""

    check: str
    subject: Subject

    def __repr__(self) -> str:
        dtype = [] if self.check == BAD_INPUT else [self.subject.dtype]
        return "-".join([self.subject.name, *dtype, self.check.replace(" ", "_")])

    def __call__(self) -> None:
        __tracebackhide__ = True  # pytest shows the caller's line
        report = _report([self])
        if not report:
            raise AssertionError("\n\n".join(report.failures))
        if report.skipped:
            raise SkipTest(*report.skipped)


def check_op(
    name: str | Op,
    implementation: Function | None = None,
    *,
    dtypes: Sequence[Any] | str | None = None,
    device: Any = None,
    modes: Names | None = None,
    seed: int = 0,
    checks: Names | None = None,
) -> OpReport:
    """Check an op of your own, or an implementation of one of jaxops's, and report for each dtype.

    A failure is reported, not raised: use `assert check_op(...)`, or `op_cases`.

    Args:
        name: An `Op`, or the name of an op as in `python -m jaxops ops`.
        implementation: A function with the op's signature; the op's own by default.
        dtypes: The dtypes to check; all that the op lists by default, 64-bit ones included.
        device: A `jax.Device`, or a name such as "cpu" or "gpu:1".
        modes: The modes of differentiation to check; the op's by default, and `()` checks none.
        seed: Draws other tangents and cotangents, and for jaxops's ops other shapes and values.
        checks: Any of "value", "gradient", "second order", "vmap", "sharding" and "export", all of
            which an `Op` gets by default. For jaxops's ops the default is the first two,
            "implementations" and "bad input".

    Examples:
        >>> from jaxops.testing import check_op
        >>> check_op("sin", jnp.cos, dtypes="float32").passed
        False
    """
    settings = {"dtypes": dtypes, "device": device, "modes": modes, "checks": checks}
    return _report(op_cases(name, implementation, seed=seed, **settings))


def op_cases(
    name: str | Op,
    implementation: Function | None = None,
    *,
    dtypes: Sequence[Any] | str | None = None,
    device: Any = None,
    modes: Names | None = None,
    seed: int = 0,
    checks: Names | None = None,
) -> list[OpCase]:
    """The checks of `check_op`, not yet run: one for each dtype and check, for pytest.

    Examples:
        >>> from jaxops.testing import op_cases
        >>> op_cases("sin", dtypes="float32", checks=["value", "vmap"])
        [sin-float32-value, sin-float32-vmap]
    """
    op = name if isinstance(name, Op) else _find(name)
    function = op.function if implementation is None else implementation
    if not callable(function):
        raise TypeError(f"check_op: implementation must be a function, got {function!r}")
    usual_modes: Names = ("fwd", "rev")
    known, usual = (*CHECKS, BAD_INPUT), list(_OF_JAXOPS)
    if isinstance(op, Op):
        known, usual_modes = _OF_OWN, op.modes
        usual = [check for check in known if check not in _chosen("skip", op.skip, known)]
    modes = _chosen("modes", usual_modes if modes is None else modes, ("fwd", "rev", "lin"))
    checks = _chosen("checks", usual if checks is None else checks, known)
    if not modes:
        checks = tuple(check for check in checks if check not in ("gradient", "second order"))
    if not checks:
        raise ValueError(f"check_op: nothing is left to check; the checks are {', '.join(known)}")
    device, cases = find_device(device), []
    for dtype in op.dtypes if dtypes is None else dtype_names(op.name, dtypes, op.dtypes):
        record = op.as_record(dtype) if isinstance(op, Op) else op
        subject = Subject(op.name, record, function, dtype, modes, device, seed)
        cases += [OpCase(check, subject) for check in checks if check != BAD_INPUT]
    return cases + [OpCase(BAD_INPUT, subject)] * (BAD_INPUT in checks)


def _find(name: Any) -> registry.Op:
    if callable(name):
        raise TypeError(
            "check_op: name must be the name of an op, or an Op; for a function of your own, "
            "pass Op(function, reference, samples)"
        )
    return registry.find(name)


def _chosen(what: str, given: Names, known: Sequence[str]) -> tuple[str, ...]:
    listed = [given] if isinstance(given, str) else list(given)
    if unknown := [choice for choice in listed if choice not in known]:
        raise ValueError(f"check_op: {what} may hold {', '.join(known)}; got {unknown[0]!r}")
    return tuple(choice for choice in known if choice in listed)


def find_device(device: Any) -> Any:
    if not isinstance(device, str):
        return device or jax.config.values["jax_default_device"]
    platform, _, number = device.partition(":")
    try:
        return jax.devices(platform)[int(number or 0)]
    except (RuntimeError, IndexError, ValueError):
        raise ValueError(f"there is no device {device!r}; JAX sees {jax.devices()}") from None


def _report(cases: Sequence[OpCase]) -> OpReport:
    report = OpReport(cases[0].subject.name, {}, [])
    for case in cases:
        subject = case.subject
        if case.check == BAD_INPUT:
            with jax.default_device(subject.device):
                report.accepted_bad_calls += accepted_bad_calls(subject.op, subject.function)
        else:
            subject.run(
                case.check, report.dtypes.setdefault(subject.dtype, DtypeResult(subject.dtype))
            )
    return report
