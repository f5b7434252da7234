"""The one table that says which implementation of a kernel takes which call."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from grads._core.kernel import FORCED, Target
from grads._kernels.reference.dispatch import Dispatch
from grads._kernels.select import indexing, linalg, losses, masks, numeric, order, scans, segments
from grads._kernels.select.choices import Composite, Tuned

_FAMILIES = (indexing, linalg, losses, masks, numeric, order, scans, segments)
TABLE = {kernel: choices for family in _FAMILIES for kernel, choices in family.TABLE.items()}

_offers: ContextVar[set[tuple[str, str]] | None] = ContextVar("jaxops_offers", default=None)


def run(kernel: str, target: Target, *call: Any) -> Any:
    """Run a call of `kernel` by the implementation that the table, or the user, chooses."""
    choices, tuned = TABLE[kernel], choose(kernel, target, *call)
    args = (Dispatch(run, target), *call) if isinstance(choices, Composite) else call
    return (tuned.function if tuned else choices.reference)(*args)


def choose(kernel: str, target: Target, *call: Any) -> Tuned | None:
    """The implementation that gets a call, or None for the reference."""
    forced, listed = FORCED.value, TABLE[kernel].tuned
    if (offers := _offers.get()) is not None:
        offers.update((kernel, tuned.name) for tuned in listed if tuned.takes(target, *call))
    for tuned in listed:
        is_wanted = forced in ("auto", tuned.name) or tuned.required
        is_able = is_wanted and tuned.takes(target, *call)
        if is_able and (forced != "auto" or tuned.pays(target, *call)):
            return tuned
    return None


def names() -> list[str]:
    tuned = {tuned.name for choices in TABLE.values() for tuned in choices.tuned}
    return ["auto", "reference", *sorted(tuned)]


@contextmanager
def recording_offers() -> Iterator[set[tuple[str, str]]]:
    """Collects the kernel and name of each tuned implementation that could take a call inside."""
    offers: set[tuple[str, str]] = set()
    token = _offers.set(offers)
    try:
        yield offers
    finally:
        _offers.reset(token)
