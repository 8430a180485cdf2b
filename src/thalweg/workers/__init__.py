"""Evaluation in other processes, which get the caller's code and state."""


class Unsendable(ValueError):
    """A cost can't be pickled for workers."""
