"""Gather and scatter of whole rows of a matrix, in the forms that XLA's CPU back end runs best."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from grads.precision import widen, widened_dtype


def gather_rows(table: Array, rows: Array) -> Array:
    """A row number outside the table reads the nearest row."""
    numbers = lax.GatherDimensionNumbers((1,), (0,), (0,))
    return lax.gather(table, rows[:, None], numbers, (1, table.shape[1]), mode="clip")


def scatter_rows(combine: Callable[..., Array], table: Array, rows: Array, updates: Array) -> Array:
    """A row number outside the table is skipped."""
    # This is the form that XLA rewrites every scatter into; given it, XLA copies nothing.
    numbers = lax.ScatterDimensionNumbers((1, 2), (), (0,))
    updates = updates.reshape(-1, 1, table.shape[1])
    return combine(table, rows[:, None], updates, numbers, mode="drop")


def add_to_few_rows(table: Array, rows: Array, updates: Array) -> Array:
    """A half-precision scatter-add that keeps float32 sums only for the rows that are hit."""
    # Each such row keeps its sum in the slot of its last update.
    turns = lax.iota("int32", len(rows))
    slot_of_row = scatter_rows(lax.scatter_max, jnp.full((len(table), 1), -1, "int32"), rows, turns)
    inside = (rows >= 0) & (rows < len(table))
    slots = jnp.where(inside, gather_rows(slot_of_row, rows)[:, 0], -1)
    sums = jnp.zeros((len(rows), table.shape[1]), widened_dtype(table.dtype))
    sums = scatter_rows(lax.scatter_add, sums, slots, widen(updates))
    added = widen(table) + gather_rows(sums, slot_of_row[:, 0])
    return jnp.where(slot_of_row >= 0, added.astype(table.dtype), table)
