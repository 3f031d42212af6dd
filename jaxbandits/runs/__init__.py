"""What a user runs: simulations, comparisons, sweeps and the Markov studies."""
