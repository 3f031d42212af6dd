"""All that differs between a CPU and an accelerator."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbandits.runtime.machine import usable_cores, usable_devices

# `keep(compute, like)` returns `compute()`, stored once and not fused into each of its readers.
Keep = Callable[[Callable[[], Any], Any], Any]

_MOST_BLOCK_BYTES = 2**27


def fused(compute: Callable[[], Any], like: Any) -> Any:
    """The `Keep` that leaves everything to the compiler."""
    return compute()


class Backend(NamedTuple):
    """How to shape work for one kind of device. It is hashable, so it can be a static argument."""

    platform: str

    @property
    def is_wide(self) -> bool:
        """Whether one call should fill the device. A CPU instead gives each core small calls of its own."""
        return self.platform != "cpu"

    @property
    def workers(self) -> int:
        """Threads. On an accelerator, one keeps it busy while another sorts results on the host."""
        devices = len(usable_devices())
        return 2 * devices if self.is_wide else max(usable_cores(), devices)

    @property
    def widest_block(self) -> int:
        """Episodes: enough to hide a round's fixed cost. The largest GPUs run about 2^18 threads at once."""
        return 2**18 if self.is_wide else 128

    def width_for(self, episodes: int, state_bytes: int) -> int:
        """A block's width. On a CPU, narrow ones share out evenly, and wide ones hide fixed costs."""
        if self.is_wide:
            return max(32, 1 << (episodes - 1).bit_length())
        if episodes <= 64 or state_bytes > 4000:
            return 32
        return 64 if episodes <= 512 or state_bytes > 250 else 128

    @property
    def part_blocks(self) -> int:
        """The most in one part."""
        return 4 if self.is_wide else 256

    def tray(self, block_bytes: int) -> int:
        """Blocks of one job in a call: enough to hide the cost of the call."""
        return 1 if self.is_wide else max(1, min(16, 2**19 // block_bytes))

    def mixed_tray(self, fitting: int) -> int:
        """Blocks of different jobs in a call, where `fitting` of them would make up the widest block."""
        return min(1024, fitting) if self.is_wide else 16

    def fuses(self, arms: int) -> bool:
        """Whether whole rounds might be one kernel. With more arms, a thread runs out of registers."""
        return self.is_wide and arms <= 16

    def fused_rounds(self, numbers: int, operations: int) -> int:
        """Rounds in one kernel, from the sizes of an episode's state and a round; 0 where none pays.

        More rounds move less memory, and take longer to compile.
        """
        if numbers > 128 or operations > 20_000:
            return 0
        return 4 if operations < 1000 else 2 if operations < 6000 else 1

    @property
    def block_bytes(self) -> int:
        """The memory for one block: a core's cache, or the same on any card that gives JAX 8 GiB or more.

        A card holds up to 16 blocks with their successors, besides a program's own scratch space.
        """
        if not self.is_wide:
            return 2**20
        limits = [(device.memory_stats() or {}).get("bytes_limit", 2**63) for device in usable_devices()]
        return min(_MOST_BLOCK_BYTES, 1 << (min(limits) // 64).bit_length() - 1)

    @property
    def compiler_options(self) -> dict[str, Any]:
        """For a program that a worker runs. Only an outermost `jit` takes options."""
        if self.platform == "cpu":
            # Each core has work of its own, so splitting a kernel across the cores only adds waiting.
            return {
                "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
                "xla_cpu_prefer_vector_width": 512,
            }
        if self.platform != "gpu":
            return {}
        return {
            # Loops of unknown length go into a CUDA graph, or the host would read a flag on each trip.
            "xla_gpu_enable_command_buffer": "FUSION,CONDITIONAL,WHILE",
            "xla_gpu_graph_min_graph_size": 1,
            # The autotuner picks the order of a sum by timing, so last bits would differ between runs.
            "xla_gpu_autotune_level": 0,
        }

    def map(self, function: Callable[[Any], Any], values: Any) -> Any:
        """`function` over a first axis: side by side on an accelerator, in turn on a CPU."""
        return jax.vmap(function)(values) if self.is_wide else lax.map(function, values)

    def keeper(self, counter: Array) -> Keep:
        """A way to have a result stored once, inside a loop with a non-negative `counter`.

        XLA's CPU compiler copies a cheap-looking producer into every reader, which makes a step several
        times slower, and before JAX 0.12 it ignores `optimization_barrier`. It never fuses across a
        conditional, so we use one that always takes the same branch. On a GPU that would stall the stream.
        """
        if self.is_wide:
            return fused
        always = lax.clz(counter) > 0  # a form of counter >= 0 that the compiler cannot fold
        return lambda compute, like: lax.cond(always, compute, lambda: jax.tree.map(jnp.zeros_like, like))


def current_backend() -> Backend:
    """That of the device which will run, as `jax.default_device` may name it."""
    return Backend(_platform())


def _platform() -> str:
    return str(usable_devices()[0].platform)
