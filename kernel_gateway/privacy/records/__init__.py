"""Reduces any result or printed text to columns of values, each with the role that its field names give it.

`texts` reads the records in a text as plain data, with one reader for each syntax. `walk` reads plain data, whatever
its `layouts`, and asks `roles` what each field holds.
"""
