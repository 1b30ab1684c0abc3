"""Ways to run a model's forward pass: packed, padded, or sharded with FSDP."""
