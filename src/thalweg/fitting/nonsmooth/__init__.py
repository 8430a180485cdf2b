"""Errors where the cost has kinks, jumps or an edge, so that its curvature at the answer tells nothing."""
