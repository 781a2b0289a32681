"""Immutable results, their edit operations and their stored form."""
