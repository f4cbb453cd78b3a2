"""Work that the gateway gives a kernel between cells. Saving and loading are in `checkpoint`."""
