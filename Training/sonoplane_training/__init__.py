"""Trains SonoPlane's networks with torch, outside Slicer."""
