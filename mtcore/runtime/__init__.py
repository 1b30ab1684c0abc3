"""Processes, devices, the disk cache and the Hugging Face hub."""
