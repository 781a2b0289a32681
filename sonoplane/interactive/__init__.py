"""The functions that the Slicer modules call to load, edit and review results."""
