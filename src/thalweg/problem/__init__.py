"""Bounds, variables, constraints and options: checked and normalised once."""
