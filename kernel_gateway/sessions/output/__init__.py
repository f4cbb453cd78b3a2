"""A cell's output: collected, masked, cut and paged."""
