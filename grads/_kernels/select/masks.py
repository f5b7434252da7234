"""The table's entries for masks."""

from grads._kernels.cpu.compiled import compaction as compiled_compaction
from grads._kernels.reference import compaction
from grads._kernels.select.choices import Choices, compiled

TABLE = {
    "count_true": Choices(compaction.count_true, compiled(compiled_compaction.count_true)),
    "true_positions": Choices(
        compaction.true_positions,
        compiled(compiled_compaction.true_positions, takes=lambda size, *_: size > 0),
    ),
    "compress": Choices(
        compaction.compress,
        compiled(compiled_compaction.compress, takes=lambda mask, limit, size, x: size > 0),
    ),
    "expand": Choices(
        compaction.expand,
        compiled(compiled_compaction.expand, takes=lambda mask, *_: mask.size > 0),
    ),
}
