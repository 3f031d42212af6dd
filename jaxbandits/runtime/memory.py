"""How much memory a job may take: the least that the host, its control groups and its cards allow."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller, which version 2 leaves unnamed: the limit's file, the usage's, and the prefix in memory.stat.
_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def least_free(devices: list[Any]) -> tuple[int, str]:
    """The bytes free, and where. Each of `devices` counts if it has memory of its own."""
    found = [(psutil.virtual_memory().available, "on this host")]
    found += [(free, "within the limit of this job or container") for free in _free_in_groups()]
    for device in devices:
        if "bytes_limit" in (stats := device.memory_stats() or {}):
            found.append(
                (stats["bytes_limit"] - stats.get("bytes_in_use", 0), f"on the {device.device_kind}")
            )
    return min(found)


def _free_in_groups() -> Iterator[int]:
    """Under each limit on this process's group and those above it. Slurm and containers set these."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []:
        _, controller, path = line.split(":", 2)
        if controller in _FILES:
            own = Path(path.lstrip("/"))
            for group in (own, *own.parents):
                with contextlib.suppress(OSError, ValueError):  # no such file, or a limit of "max"
                    yield _free_in(_GROUPS / controller / group, *_FILES[controller])


def _free_in(group: Path, limit: str, usage: str, prefix: str) -> int:
    free = int((group / limit).read_text())
    with contextlib.suppress(OSError):
        free -= int((group / usage).read_text())
        stats = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
        # Cached files count as used, but give way.
        free += sum(int(stats.get(f"{prefix}{name}_file", 0)) for name in ("active", "inactive"))
    return max(free, 0)
