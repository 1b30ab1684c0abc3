"""Settings for tests and type checks, which must never touch the developer's own data."""

import atexit
import os
import shutil
import tempfile

for name in ("REDIS_URL", "DATABASE_URL", "ERRATA_MODEL_DIRS"):
    os.environ.pop(name, None)
os.environ["ERRATA_HOME"] = tempfile.mkdtemp(prefix="errata-test-")
atexit.register(shutil.rmtree, os.environ["ERRATA_HOME"], ignore_errors=True)

from webapp.settings import *  # noqa: E402, F403

CHANNEL_LAYERS = {"default": {"BACKEND": "channels.layers.InMemoryChannelLayer"}}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
