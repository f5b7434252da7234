"""The table's entries for cross-entropy."""

from grads._kernels.cpu.compiled import softmax as compiled_softmax
from grads._kernels.cpu.compiled.softmax import has_whole_rows, is_accurate
from grads._kernels.reference import softmax
from grads._kernels.select.choices import Choices, compiled

TABLE = {
    "exp_sum": Choices(softmax.exp_sum, compiled(compiled_softmax.exp_sum, takes=is_accurate)),
    "logit_gradient": Choices(
        softmax.logit_gradient, compiled(compiled_softmax.logit_gradient, takes=has_whole_rows)
    ),
}
