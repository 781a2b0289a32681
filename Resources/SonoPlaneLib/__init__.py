"""The code that the Slicer modules share. This file imports nothing, so it does not slow down application startup."""
