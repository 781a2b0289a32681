"""Metrics that compare results with labels."""
