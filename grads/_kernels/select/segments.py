"""The table's entries for segments."""

from grads._kernels.select.choices import Choices

TABLE: dict[str, Choices] = {}
