"""Adapters with the interfaces of SciPy, Paddle and DiffEvoCL."""
