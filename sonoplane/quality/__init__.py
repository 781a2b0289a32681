"""Every threshold and status rule, as pure functions."""
