"""jaxops's side of a comparison."""

import jax
import numpy as np
from parity_outcome import Outcome, as_list, cotangents, is_float

# Each program runs once, on a few numbers, so compiling is nearly all of its cost.
_COMPILE_QUICKLY = {"xla_backend_optimization_level": 0, "xla_cpu_use_fusion_emitters": False}


def jaxops_outcome(case):
    """One compiled program gives the results and gradients. Call it with x64 on."""
    op, call = case.op, case.call

    def run(*floats):
        result = call.bind(op.function)(*case.operands_with(floats))
        return as_list(op.invariants(result)), as_list(result)

    def with_gradients(*floats):
        if not case.has_gradients:
            return run(*floats)[1], []
        outputs, pull_back, results = jax.vjp(run, *floats, has_aux=True)
        return results, list(pull_back(cotangents(outputs, case.seed)))

    try:
        found = jax.jit(with_gradients, compiler_options=_COMPILE_QUICKLY)(
            *filter(is_float, call.operands)
        )
        return Outcome(*jax.tree.map(np.asarray, found))
    except (IndexError, ValueError, TypeError, OverflowError) as error:
        return Outcome(error=f"{type(error).__name__}: {error}")
    except jax.errors.JaxRuntimeError as error:
        if f"Error: {op.name}: " not in str(error):  # else it is one of the op's run-time checks
            raise
        return Outcome(error=str(error))
