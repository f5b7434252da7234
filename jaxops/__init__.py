"""PaddlePaddle's tensor ops for JAX."""

from jaxops import linalg
from jaxops._checks.runtime import implementation, runtime_checks, set_runtime_checks
from jaxops._checks.signature import supported_dtypes
from jaxops._ops.arange import arange
from jaxops._ops.cross_entropy import cross_entropy
from jaxops._ops.elementwise import cos, rsqrt, sin
from jaxops._ops.indexing.assign import index_put, set_value, slice_scatter
from jaxops._ops.indexing.gather import index_select, take_along_axis
from jaxops._ops.indexing.get_value import get_value
from jaxops._ops.indexing.lookups import embedding, gather, gather_nd, index_sample, one_hot
from jaxops._ops.indexing.masks import masked_fill, masked_scatter, masked_select, nonzero
from jaxops._ops.indexing.repeat import repeat_interleave
from jaxops._ops.indexing.scatter import index_add, put_along_axis
from jaxops._ops.indexing.updates import index_fill, scatter, scatter_nd, scatter_nd_add
from jaxops._ops.layout import diag, expand
from jaxops._ops.linspace import linspace
from jaxops._ops.logic import (
    bitwise_and,
    bitwise_not,
    bitwise_or,
    bitwise_xor,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
)
from jaxops._ops.norms import normalize
from jaxops._ops.order.quantiles import median, quantile
from jaxops._ops.order.search import searchsorted
from jaxops._ops.order.sorting import argsort, kthvalue, sort, topk
from jaxops._ops.products import logsumexp, prod
from jaxops._ops.reductions import amax, amin, max, min, std, var
from jaxops._ops.scans import cummax, cummin, cumprod, cumsum, logcumsumexp
from jaxops._ops.segments import (
    bincount,
    segment_max,
    segment_mean,
    segment_min,
    segment_softmax,
    segment_sum,
)

broadcast_to = expand
inverse = linalg.inv

__all__ = [
    "amax",
    "amin",
    "arange",
    "argsort",
    "bincount",
    "bitwise_and",
    "bitwise_not",
    "bitwise_or",
    "bitwise_xor",
    "broadcast_to",
    "cos",
    "cross_entropy",
    "cummax",
    "cummin",
    "cumprod",
    "cumsum",
    "diag",
    "embedding",
    "expand",
    "gather",
    "gather_nd",
    "get_value",
    "implementation",
    "index_add",
    "index_fill",
    "index_put",
    "index_sample",
    "index_select",
    "inverse",
    "kthvalue",
    "linalg",
    "linspace",
    "logcumsumexp",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "logsumexp",
    "masked_fill",
    "masked_scatter",
    "masked_select",
    "max",
    "median",
    "min",
    "nonzero",
    "normalize",
    "one_hot",
    "prod",
    "put_along_axis",
    "quantile",
    "repeat_interleave",
    "rsqrt",
    "runtime_checks",
    "scatter",
    "scatter_nd",
    "scatter_nd_add",
    "searchsorted",
    "segment_max",
    "segment_mean",
    "segment_min",
    "segment_softmax",
    "segment_sum",
    "set_runtime_checks",
    "set_value",
    "sin",
    "slice_scatter",
    "sort",
    "std",
    "supported_dtypes",
    "take_along_axis",
    "topk",
    "var",
]
