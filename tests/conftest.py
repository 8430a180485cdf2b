import os
import signal
import tempfile

# Tests plan by the built-in models and build from scratch, whatever the user has calibrated or cached.
_cache = tempfile.TemporaryDirectory(prefix="thalweg-tests-")
os.environ["THALWEG_CACHE_DIR"] = _cache.name

# A shell starts a background job with Ctrl-C ignored. Tests and their child processes must hear it.
signal.signal(signal.SIGINT, signal.default_int_handler)
