"""The one kernel, and the two ways of running it: `rollout` under JAX, the driver from the host."""
