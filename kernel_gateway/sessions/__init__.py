"""Sessions, their cells, and the one path for text to the model: join, mask, then cut."""
