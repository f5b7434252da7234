"""The table's entries for sorting, selection and search."""

from grads._kernels.cpu.compiled import order as compiled_order
from grads._kernels.reference import order
from grads._kernels.select.choices import Choices, compiled

TABLE = {
    "leading_positions": Choices(
        order.leading_positions,
        compiled(compiled_order.leading_positions, takes=lambda count, *_: count > 0),
    ),
    "ranked_positions": Choices(
        order.ranked_positions,
        compiled(compiled_order.ranked_positions, takes=lambda ranks, x: ranks.size > 0),
    ),
    "search": Choices(
        order.search,
        compiled(compiled_order.search, takes=lambda right, sequence, values: sequence.size > 0),
    ),
}
