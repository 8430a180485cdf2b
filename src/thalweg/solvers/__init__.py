"""The drivers behind search, minimize and line_search, and their results."""
