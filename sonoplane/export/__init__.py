"""Writers of output files."""
