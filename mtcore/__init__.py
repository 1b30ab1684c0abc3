"""The science of Errata: data, models, metrics and training. It knows nothing of the server."""

import os

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # read when the hub library is first imported
# Huge pages for large tensors, which a training step would otherwise fault in 4 KB at a time.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
# oneDNN keeps a kernel of about a megabyte for each shape. Ours seldom outlive one pass.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "24")
os.environ.setdefault("LRU_CACHE_CAPACITY", "24")
