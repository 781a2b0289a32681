"""The MRML nodes and slice views that represent scans and results."""
