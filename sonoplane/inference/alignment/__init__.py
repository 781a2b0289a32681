"""Aligners, which register an anatomy's atlas to a volume."""
