"""The science of Errata: data, models, metrics and training. It knows nothing of the server."""

import os

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # read when the hub library is first imported
