"""Checking whether torch can use the GPU.

`python -m mtcore.runtime.gpu` prints the reason if it cannot, and an empty line if it can.
"""

import warnings


def gpu_fault(index: int | None = None) -> str | None:
    """The reason why torch cannot use this GPU, or None if it can. Default: the current GPU."""
    import torch

    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} is built without CUDA; install a CUDA build of torch"
    # Torch reports some reasons only as warnings.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            if torch.cuda.is_available():
                # A GPU that is too old or too new for this build fails only at its first kernel.
                ones = torch.ones(2, 2, device="cuda" if index is None else f"cuda:{index}")
                (ones @ ones).cpu()
                return None
            reason = str(caught[0].message) if caught else "it finds no device"
        except RuntimeError as error:
            reason = str(error)
    reason = reason.strip().splitlines()[0].partition(" Please ")[0].rstrip(".")
    return (
        f"torch {torch.__version__}, built for CUDA {torch.version.cuda}, cannot use the GPU "
        f"({reason}); update the NVIDIA driver, or install a compatible build of torch"
    )


if __name__ == "__main__":
    import torch

    faults = map(gpu_fault, range(max(torch.cuda.device_count(), 1)))
    print(next(filter(None, faults), ""))
