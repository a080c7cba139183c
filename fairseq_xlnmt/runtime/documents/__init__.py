"""Localisation files whose empty entries are filled in place.

A library that parses and rewrites a file also re-wraps and re-quotes it, which buries the new translations in a diff
of everything. So the readers here only locate the entries, and the translations are spliced into the original.
"""
