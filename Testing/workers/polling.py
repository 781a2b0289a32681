"""Waiting for another process."""

import time

TIMEOUT_S = 120


def wait_until(condition):
    """Poll `condition` until it is true, and fail after `TIMEOUT_S`."""
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
