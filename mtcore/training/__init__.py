"""The training loop, and the losses, rewards and validation that the methods are built from."""
