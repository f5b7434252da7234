"""The derivatives of linear algebra."""
