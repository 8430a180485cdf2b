import os
import tempfile

# Tests plan by the built-in models and build from scratch, whatever the user has calibrated or cached.
_cache = tempfile.TemporaryDirectory(prefix="thalweg-tests-")
os.environ["THALWEG_CACHE_DIR"] = _cache.name
