"""What is stored, and the queue that works on it."""
