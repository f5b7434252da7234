"""To be written."""

argsort = None
sort = None
