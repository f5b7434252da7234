"""The table's entries for losses."""

from grads._kernels.select.choices import Choices

TABLE: dict[str, Choices] = {}
