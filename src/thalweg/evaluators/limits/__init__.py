"""Limits on what Python may spend at points that the user never chose."""
