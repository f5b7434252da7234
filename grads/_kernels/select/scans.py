"""The table's entries for scans and products."""

from typing import Any

from grads._core.kernel import Target
from grads._kernels.cpu.compiled import scans as compiled_scans
from grads._kernels.cpu.xla import products as xla_products
from grads._kernels.reference import products, scans
from grads._kernels.select.choices import Choices, Composite, Tuned, compiled

FEWEST_ELEMENTS = 128  # fewer are not worth loading a loop for


def _pays(target: Target, *call: Any) -> bool:
    return call[-1].size >= FEWEST_ELEMENTS


def _can_divide(target: Target, *call: Any) -> bool:
    """A complex division can overflow on the way, and a branch would make devices wait."""
    return target.tuned and call[-1].dtype.kind != "c"


TABLE: dict[str, Choices] = {
    "scan": Choices(
        scans.scan,
        compiled(
            compiled_scans.scan, _pays, lambda call, *xs: compiled_scans.takes(call.axis, xs[-1])
        ),
    ),
    "product": Composite(
        products.product,
        compiled(lambda run, *call: compiled_scans.product(*call), _pays, compiled_scans.takes),
    ),
    "other_factors": Composite(
        products.other_factors, Tuned("xla", xla_products.other_factors, _can_divide, _pays)
    ),
}
