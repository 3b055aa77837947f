"""PyMC models, the one function that samples them, and what is made of their draws."""

import os
import tempfile

# PyTensor cannot be imported without a folder for its cache, which it wants in the user's home.
if not any(os.access(os.path.expanduser(path), os.W_OK) for path in ("~/.pytensor", "~")):
    _cache = tempfile.TemporaryDirectory(prefix="chaincat-cache-")  # private, and gone at exit
    _users_flags = os.environ.get("PYTENSOR_FLAGS", "")  # these come last, and so prevail
    os.environ["PYTENSOR_FLAGS"] = f"base_compiledir='{_cache.name}',{_users_flags}"
