"""Measurements in millimetres and the values derived from them."""
