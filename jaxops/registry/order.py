"""To be written."""

OPS = ()
