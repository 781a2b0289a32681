"""Network inference. It returns geometry and numeric evidence, never a status."""
