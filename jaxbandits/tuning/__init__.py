"""Tuning policies by gradient."""
