"""Reads the events of a run: what it used, why a role acted, what went wrong."""
