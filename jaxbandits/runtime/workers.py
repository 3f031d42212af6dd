"""Threads that share out work among cores or accelerators. Compiled code releases the interpreter's lock."""

import itertools
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any

import jax

from jaxbandits.core.precision import float64
from jaxbandits.runtime.backend import current_backend
from jaxbandits.runtime.machine import usable_devices


class Workers(ThreadPoolExecutor):
    """Threads with a device each. Leaving the `with` block, by an error or Ctrl-C too, stops all work."""

    def __init__(self, report: Callable[[int], None], count: int | None = None) -> None:
        self.count = count or current_backend().workers
        self._report, self._stopping, self._own = report, threading.Event(), threading.local()
        devices = usable_devices()
        # Naming the only device would make JAX compile anew what the caller's thread has compiled.
        # A lone worker is given none either, so that workers which it starts can have them all.
        shares_out = len(devices) > 1 and self.count > 1
        turns = itertools.cycle(devices if shares_out else [jax.config.jax_default_device])  # type: ignore[attr-defined]
        super().__init__(self.count, "jaxbandits", lambda: setattr(self._own, "device", next(turns)))

    def submit(self, task: Callable[..., Any], /, *arguments: Any) -> Future:  # type: ignore[override]
        x64 = jax.config.jax_enable_x64  # type: ignore[attr-defined]

        def on_own_device() -> Any:
            with jax.default_device(self._own.device), float64(x64):
                return task(*arguments)

        return super().submit(on_own_device)

    def report(self, done: int) -> None:
        """Pass on a task's progress. This is where a task is stopped, so call it often."""
        if self._stopping.is_set():
            raise CancelledError
        self._report(done)

    def __exit__(self, *exception: Any) -> None:  # type: ignore[override]
        self._stopping.set()
        self.shutdown(cancel_futures=True)
