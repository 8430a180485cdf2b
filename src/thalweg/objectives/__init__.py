"""Evaluators: each turns a block of points into costs."""
