"""Stage 2: which cell types one comparison changes, from its estimates alone."""
