"""The linear algebra ops."""
