"""Importing torch and transformers, which is most of the time that a short command takes."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def large_imports() -> Iterator[None]:
    """Saves a third of their time, which the garbage collector would spend on their objects."""
    modules = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > modules:
            gc.freeze()  # they last as long as the process, so no later collection need visit them
        gc.enable()
