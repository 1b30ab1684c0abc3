"""Errata's data handling, models, metrics and training. It does not depend on the server."""

import os

# The libraries read these variables when they are first imported.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# For some models, transformers would download compiled kernels from the hub and run them.
os.environ.setdefault("USE_HUB_KERNELS", "0")
# Torch would compile some GPU operations at first use, which fails on a host with no C compiler.
os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")
# Use huge pages for large tensors. Otherwise a training step has a page fault for every 4 KB.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
# oneDNN caches a kernel of about 1 MB for each tensor shape, and our shapes change in every batch.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "24")
os.environ.setdefault("LRU_CACHE_CAPACITY", "24")
# Loading weights in threads fragments the heap, by hundreds of megabytes for a second model.
os.environ.setdefault("HF_DEACTIVATE_ASYNC_LOAD", "1")
