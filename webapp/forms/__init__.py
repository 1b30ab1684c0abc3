"""Forms. Their fields derive from the options that `mtcore` declares."""
