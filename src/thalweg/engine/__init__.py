"""The steppers, written once in portable C, and their binding to the host."""
