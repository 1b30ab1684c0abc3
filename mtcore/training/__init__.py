"""The one training loop, and the losses, rewards, advantages and guards that methods build on."""
