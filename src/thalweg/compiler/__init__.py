"""From a Python function to vector machine code or a device's source."""
