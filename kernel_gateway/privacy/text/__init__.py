"""What the detectors share for reading text: escapes, folding, labels, tables and the names of fields."""
