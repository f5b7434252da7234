"""Every planted fault is caught, for the right reason."""

import pytest
from checker_faults import FAULTS
from support import quickly_compiled

from jaxops.testing import GradientError, check_grads

pytestmark = quickly_compiled


def quick_or_slow(faults):
    """The default run takes the first fault of each expected verdict."""
    seen = set()
    for fault in faults:
        verdict = (fault.kind, fault.cause, fault.order)
        yield pytest.param(fault, id=fault.name, marks=[pytest.mark.slow] * (verdict in seen))
        seen.add(verdict)


@pytest.mark.parametrize("fault", list(quick_or_slow(FAULTS)))
def test_fault_is_caught(fault):
    with pytest.raises(GradientError) as caught:
        check_grads(fault.function, fault.args, fault.order, fault.modes)
    assert caught.value.kind == fault.kind
    assert fault.cause in (None, caught.value.cause)
    assert (f"at order {fault.order}" in str(caught.value)) == (fault.order > 1)
