"""Resuming: the recorded events, the checkpoints, and what a resume or a fork sets aside."""
