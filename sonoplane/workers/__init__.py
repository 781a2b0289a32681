"""Subprocesses that run picklable calls, so that a crash or a hang cannot affect the caller."""
