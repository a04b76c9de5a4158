"""Budgets that several runs share."""
