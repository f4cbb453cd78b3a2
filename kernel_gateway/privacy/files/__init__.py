"""Restores the tokens in a file that a sealed kernel wrote, for the person who gets it."""
