"""The one intermediate form: scalar operations, buffers and structured loops."""
