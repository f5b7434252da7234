"""Choosing the programs that a check runs, given what `f` and its rules support."""

from jaxops.testing._judge import Judge
from jaxops.testing._precision import NATIVE, Precision
from jaxops.testing._program import Program
from jaxops.testing._reference import Reference, rewrites


def native_program(judge: Judge) -> Program:
    """In the user's dtypes, and jitted if possible: it answers hundreds of queries far sooner."""
    try:
        program = _started(judge, NATIVE, jit=True)
    except Exception as error:  # if the fault is not jit's, the eager run raises it again
        _skip(judge, "jit", error)
        program = Program(judge.problem, judge.options.modes, jit=False)
    # A rule gets no allowance for computing more coarsely than f does.
    program.eps = program.constants_eps = judge.problem.eps
    return program


def wide_program(judge: Judge, reference: Reference, native: Program) -> Program:
    """The rules in the precision of the reference, or as near to it as they will run."""
    if reference.precision.floor is None:
        return native
    fallbacks = rewrites(judge.problem) if native.jit else []
    best = None
    for precision in dict.fromkeys([reference.precision, *fallbacks]):
        try:
            program = _started(judge, precision, jit=native.jit or precision.rewritten)
        except Exception:  # the rule refuses a dtype that f accepts
            continue
        if program.eps <= reference.eps:
            program.eps = reference.eps
            return program
        best = best or program
    return best or native


def transformed_programs(judge: Judge, native: Program) -> dict[str, Program]:
    """For each transform, the program to set against `native`."""
    programs = {}
    for transform in judge.options.transforms if judge.problem.order == 1 else ():
        if transform == "jit" and not native.jit:
            continue
        vmap = transform == "vmap"
        try:
            programs[transform] = _started(judge, NATIVE, jit=vmap and native.jit, vmap=vmap)
        except Exception as error:  # JAX's checker accepts such functions, so this one does too
            _skip(judge, transform, error)
    judge.report.transforms += programs
    return programs


def _started(judge: Judge, precision: Precision, *, jit: bool, vmap: bool = False) -> Program:
    program = Program(judge.problem, judge.options.modes, precision, jit=jit, vmap=vmap)
    for mode in program.modes:
        program.results(mode)
    return program


def _skip(judge: Judge, transform: str, error: Exception) -> None:
    if transform in judge.options.transforms and judge.problem.order == 1:
        first_line = str(error).partition("\n")[0][:200]
        judge.report.skipped[transform] = f"{type(error).__name__}: {first_line}"
