"""Progress: a bar in a terminal or a notebook, an occasional line in a log file."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator

from tqdm import tqdm


class _Lines(tqdm):
    @staticmethod
    def status_printer(file: object) -> Callable[[str], None]:
        return lambda status: print(status, file=sys.stderr, flush=True) if status else None

    def close(self) -> None:
        self.disable = True


@contextlib.contextmanager
def progress_bar(total: int, unit: str, *, show: bool) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the units newly done; any thread may call it."""
    options = {
        "total": total,
        "unit": f" {unit}",
        "unit_scale": total >= 1000,
        "delay": 1,
        "miniters": 1,
        "smoothing": 0,
    }
    if not show:
        yield lambda done: None
        return
    if sys.stderr.isatty() or "ipykernel" in sys.modules:
        bar = tqdm(**options, leave=False)  # type: ignore[call-overload]
    else:
        layout = "{percentage:3.0f}% of {total_fmt}{unit} after {elapsed}, {remaining} to go"
        bar = _Lines(**options, bar_format=layout, position=0, maxinterval=float("inf"))  # type: ignore[call-overload]
    lock = threading.Lock()

    def report(done: int) -> None:
        with lock:
            if bar.update(done) and isinstance(bar, _Lines):
                bar.mininterval = min(4 * max(bar.mininterval, 1), 60)

    with bar:
        yield report
