"""JSON Schemas as servers really write them: shown as types, and used to check arguments."""
