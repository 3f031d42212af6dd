"""Threads that share out work on the host. Compiled JAX code releases the interpreter's lock."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any

import jax

from jaxbandits.machine import usable_cores


class Workers(ThreadPoolExecutor):
    """A thread for each core. Leaving the `with` block, by an error or Ctrl-C too, stops all work."""

    def __init__(self, report: Callable[[int], None]) -> None:
        self.count = usable_cores() if jax.default_backend() == "cpu" else 1
        super().__init__(self.count, thread_name_prefix="jaxbandits")
        self._report, self._stopping = report, threading.Event()

    def report(self, done: int) -> None:
        """Pass on a task's progress. This is where a task is stopped, so call it often."""
        if self._stopping.is_set():
            raise CancelledError
        self._report(done)

    def __exit__(self, *exception: Any) -> None:  # type: ignore[override]
        self._stopping.set()
        self.shutdown(cancel_futures=True)
