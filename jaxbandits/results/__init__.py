"""Estimates, the results that hold them, and exact formulas."""
