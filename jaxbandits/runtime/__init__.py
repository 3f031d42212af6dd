"""The machine, and how a run is shared out on it and resumed."""
