"""To be written."""

TABLE = {}
