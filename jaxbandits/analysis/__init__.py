"""Results, their intervals, exact formulas and saved files."""
