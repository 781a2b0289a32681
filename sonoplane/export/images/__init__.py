"""Rendered images of results."""
