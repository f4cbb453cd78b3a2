"""Gets a cell's text, displays, figures and tracebacks to the gateway."""
