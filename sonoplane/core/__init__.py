"""Types and geometry that the stages exchange."""
