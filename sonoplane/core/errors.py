"""The exception that callers are expected to handle."""


class InputError(ValueError):
    """An input is invalid. The message is a single line that names the input and the cause."""
