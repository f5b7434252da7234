"""The public ops. Each validates, canonicalises and calls a rule."""
