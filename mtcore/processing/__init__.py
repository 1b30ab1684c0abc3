"""Pre- and post-processing: from a segment to plain sentences for a model, and back again."""
