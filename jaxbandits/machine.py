"""What the machine offers: cores and memory."""

import os
from decimal import Decimal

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
        needed = Decimal(int(needed_bytes)) / 10**9  # it may be beyond any float
        raise TooLargeError(
            f"{job} needs about {needed:.3g} GB of memory, and {available / 1e9:.3g} GB is free"
        )
