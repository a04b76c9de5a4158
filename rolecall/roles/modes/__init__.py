"""The ways to think."""
