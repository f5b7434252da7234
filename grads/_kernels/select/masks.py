"""The table's entries for masks."""

from grads._kernels.select.choices import Choices

TABLE: dict[str, Choices] = {}
