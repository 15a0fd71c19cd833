"""Reads of the table. Nothing here writes."""
