"""The rules of one episode, and the ways to play them: under JAX, from the host, or a step at a time."""
