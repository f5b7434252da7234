"""What an entry of the table is made of."""

from collections.abc import Callable
from typing import Any, NamedTuple

from grads._core.kernel import Target
from grads._kernels.cpu.compiled import launch

Function = Callable[..., Any]


def always(*call: Any) -> bool:
    return True


class Tuned(NamedTuple):
    """An implementation beside the reference. `takes` and `pays` get the target and the call."""

    name: str
    function: Function
    takes: Callable[..., bool]  # it gives the right result
    pays: Callable[..., bool] = always  # and is the fastest; not asked if it is forced
    required: bool = False  # the reference is unsafe on what this takes, whatever is forced
    checks_indices: bool = False  # it takes `Points` that are not normalised


class Choices:
    """A kernel's implementations. The first tuned one that takes a call and pays gets it."""

    def __init__(self, reference: Function, *tuned: Tuned) -> None:
        self.reference, self.tuned = reference, tuned


class Composite(Choices):
    """A kernel made of others. Its implementations get a `Dispatch` before the call's arguments."""


def on_whole_cpu_arrays(target: Target, *call: Any) -> bool:
    return target.tuned


def can_call(target: Target) -> bool:
    """A compiled call cannot be exported, as the process that loads it may lack the kernel."""
    return target.cpu and not target.exported and launch.is_available()


def compiled(function: Function, pays: Function = always, takes: Function = always) -> Tuned:
    """A compiled kernel whose last argument is its data. XLA cannot partition it."""

    def takes_call(target: Target, *call: Any) -> bool:
        is_plain = target.tuned and call[-1].size > 0 and launch.is_addressable(call[-1].dtype)
        return is_plain and takes(*call) and can_call(target)

    return Tuned("compiled", function, takes_call, pays)
