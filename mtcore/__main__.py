"""The entry point of `python -m mtcore`."""

import os
import sys

from mtcore.cli.main import main
from mtcore.runtime.distributed import world

status = main()
if world.has_joined:  # gloo's threads can abort the process while Python shuts down
    sys.stdout.flush()
    os._exit(status)
sys.exit(status)
