"""The checks and timings of `make gpu-check`."""
