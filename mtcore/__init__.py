"""The science of Errata: data, models, metrics and training. It knows nothing of the server."""

import os

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # read when the hub library is first imported
# transformers would download compiled kernels from the hub for some models, and run them.
os.environ.setdefault("USE_HUB_KERNELS", "0")
# Torch would compile some GPU operations when first used, and fail on a host with no C compiler.
os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")
# Huge pages for large tensors, which a training step would otherwise fault in 4 KB at a time.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
# oneDNN keeps a kernel of about a megabyte for each shape. Ours seldom outlive one pass.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "24")
os.environ.setdefault("LRU_CACHE_CAPACITY", "24")
