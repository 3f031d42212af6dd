"""What the machine offers: cores and memory."""

import os

import psutil


class TooLargeError(MemoryError, ValueError):
    """A job that cannot fit in the memory available."""


def usable_cores() -> int:
    """The cores that this process may use; a cluster job gets fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def check_memory(needed_bytes: float, job: str) -> None:
    """Refuse `job` before it allocates more than the machine has free."""
    available = psutil.virtual_memory().available
    if needed_bytes > available:
        raise TooLargeError(
            f"{job} needs about {needed_bytes / 1e9:,.1f} GB of memory, and {available / 1e9:,.1f} GB is free"
        )
