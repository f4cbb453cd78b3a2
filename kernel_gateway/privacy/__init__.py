"""Personal values out of the text that a model reads, and back into the calls that it makes."""
