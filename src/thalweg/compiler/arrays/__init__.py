"""Symbolic numbers and arrays that behave as those of NumPy do, and leave IR behind them."""
