"""Planning against ruin where the arms are known: on the host, in float64."""
