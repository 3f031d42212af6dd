"""Compile the simulator for an NVIDIA card that need not be there, and count what a round does.

    pip install ".[census]"    # Python 3.12, and 4 GB
    JAX_PLATFORMS=cpu python experiments/benchmarks/census.py [--cards H100 T4] [--policies NAME ... | --all]

The counts are those of XLA's own compiler, for 262,144 episodes on 10 arms. Only the compilation is a time.
The exit status is 1 if a limit is exceeded.
"""

import argparse
import math
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import jax
import numpy as np
from gpu_examples import LONGEST, example, policy_names
from jax.experimental import topologies
from tabulate import tabulate

import jaxbandits as jb
from jaxbandits.engine import programs
from jaxbandits.engine.curves import MAX_MARKS
from jaxbandits.engine.kernel import Kernel
from jaxbandits.engine.loop import PATHS
from jaxbandits.engine.packing import pack
from jaxbandits.engine.rules import Rules
from jaxbandits.runtime import backend

EPISODES, MOST_SECONDS = 2**18, 15
CARDS = {
    "H100": {
        "cuda_compute_capability": "{ major: 9 }",
        "core_count": 132,
        "fpus_per_core": 128,
        "threads_per_core_limit": 2048,
        "shared_memory_per_core": 232_448,
        "l2_cache_size": 50 * 2**20,
        "memory_bandwidth": 3352 * 10**9,
        "clock_rate_ghz": 1.98,
    },
    "T4": {
        "cuda_compute_capability": "{ major: 7 minor: 5 }",
        "core_count": 40,
        "fpus_per_core": 64,
        "threads_per_core_limit": 1024,
        "shared_memory_per_core": 65_536,
        "l2_cache_size": 4 * 2**20,
        "memory_bandwidth": 320 * 10**9,
        "clock_rate_ghz": 1.59,
    },
}
ANY_CARD = {
    "driver_version": '"13.0.0"',
    "runtime_version": '"13.0.0"',
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "shared_memory_per_block": 48 * 2**10,
    "registers_per_core_limit": 2**16,
    "registers_per_block_limit": 2**16,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "device_memory_size": 16 * 10**9,
}
# Kernels a round, and bytes a pull.
CHEAP, COSTLY = (
    ("UCB1", "EmpiricalMeans", "EmpiricalSum", "EpsilonGreedy"),
    ("KLUCB", "Thompson", "BayesUCB", "RuinAware"),
)
LIMITS = {
    "H100": dict.fromkeys(CHEAP, (1, 60)) | dict.fromkeys(COSTLY, (3, 300)),
    "T4": dict.fromkeys(CHEAP, (2, 100)) | dict.fromkeys(COSTLY, (4, 300)),
}
_NO_WORK = "parameter", "constant", "tuple", "get-tuple-element", "bitcast"


class Counts(NamedTuple):
    kernels: float  # a round, with those of the loop's counter and its test
    bytes: float  # read and written, a pull
    host_decisions: int  # loops and branches outside a CUDA graph
    seconds: float  # to trace and compile


def placed_on(card, arguments):
    fields = ANY_CARD | CARDS[card] | {"shared_memory_per_block_optin": CARDS[card]["shared_memory_per_core"]}
    device = " ".join(f"{name}: {value}" for name, value in fields.items())
    target = f'gpu_device_info {{ {device} }} platform_name: "CUDA" runtime_version {{ major: 13 }} '
    topology = topologies.get_topology_desc(
        platform="cuda", topology="1x1x1", target_config=target + "dnn_version_info { major: 9 minor: 10 }"
    )
    sharding = jax.sharding.SingleDeviceSharding(topology.devices[0])
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), arguments)


def count(card, function, arguments, rounds_a_trip, width=EPISODES):
    with tempfile.TemporaryDirectory() as folder:
        options, began = (
            backend.Backend("gpu").compiler_options | {"xla_dump_to": folder},
            time.perf_counter(),
        )
        text = jax.jit(function).lower(*placed_on(card, arguments)).compile(options).as_text()
        seconds = time.perf_counter() - began
        (thunks,) = Path(folder).glob("*thunk_sequence_after_thunk_passes.txt")
        decisions = host_decisions(thunks.read_text())
    kernels, moved = loop_over_rounds(text)
    return Counts(kernels / rounds_a_trip, moved / width / rounds_a_trip, decisions, seconds)


def host_decisions(thunks):
    """Whatever a command buffer holds is indented under it, and runs as one CUDA graph."""
    found, graph = 0, math.inf
    for indent, kind in re.findall(r"^( *)\d+: k(\w+)", thunks, re.MULTILINE):
        if len(indent) <= graph:
            graph = len(indent) if kind == "CommandBuffer" else math.inf
            found += kind in ("While", "Conditional")
    return found


def loop_over_rounds(text):
    """The kernels and bytes of one trip of the loop that has the most operations in its own kernels."""
    bodies = dict(re.findall(r"^(?:ENTRY )?%(\S+) (\(.*?)^\}", text, re.MULTILINE | re.DOTALL))

    def called(body):
        return [bodies[name] for name in re.findall(r"calls=%([\w.\-]+)", body)]

    loops = re.findall(r" while\(.*?condition=%([\w.\-]+), body=%([\w.\-]+)", text)
    test, trip = max(loops, key=lambda loop: sum(kernel.count("\n") for kernel in called(bodies[loop[1]])))
    operations = re.findall(r"= \S.*?[\]})] ([a-z\-]+)\(", bodies[test] + bodies[trip])
    arrays = re.findall(
        r"\b(?:pred|[a-z](\d+))\[([\d,]*)\]", "".join(x.partition("\n")[0] for x in called(bodies[trip]))
    )
    moved = sum(
        int(bits or 8) // 8 * math.prod(map(int, filter(None, shape.split(",")))) for bits, shape in arrays
    )
    return sum(operation not in _NO_WORK for operation in operations), moved


def simulation(card, env, policy, horizon=5000, jobs=0):
    """`simulate`'s program; with `jobs`, that of a sweep with so many cells."""
    packed, shape = pack(env, policy, jax.random.key(0), horizon), (max(jobs, 1), EPISODES // max(jobs, 1))
    trip = max(Kernel(Rules(packed.unpack()), shape[1]).trip, 1)
    if jobs:
        packed = jax.tree.map(lambda x: jax.ShapeDtypeStruct((jobs, *x.shape), x.dtype), packed)
    blank = np.zeros(shape, np.uint32), np.zeros(shape, bool)
    tray = jax.eval_shape(lambda *given: programs.start(*given, bool(jobs)), packed, *blank)
    arguments = (
        packed,
        np.zeros(MAX_MARKS, np.int32),
        tray,
        np.zeros(4, np.int32),
        programs.blank_notes(PATHS, shape[1]),
    )
    return count(card, lambda *given: programs.advance(*given, bool(jobs)), arguments, trip)


def other_interfaces(card):
    env, policy = example("UCB1", 10)
    sizes, key = {"horizon": 5000, "repetitions": EPISODES}, jax.random.key(0)
    trip = Kernel(Rules(pack(env, policy, key, 5000).unpack()), EPISODES).trip
    yield "UCB1 in a sweep", simulation(card, env, policy, jobs=128)
    yield "UCB1 in rollout", count(card, lambda key: jb.rollout(env, policy, key, **sizes), [key], trip)
    slope = jax.grad(jb.Objective(env, **sizes))
    yield "UCB1 in tuning", count(card, slope, [policy, key], trip, 2 * EPISODES)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cards", nargs="+", choices=CARDS, default=list(CARDS))
    parser.add_argument("--policies", nargs="+", choices=policy_names(), metavar="NAME")
    parser.add_argument("--all", action="store_true", help="every built-in policy")
    arguments = parser.parse_args(argv)
    names = policy_names() if arguments.all else arguments.policies or CHEAP + COSTLY
    jax.config.update("jax_enable_compilation_cache", False)
    examples = {name: (*example(name, 10), LONGEST.get(name, 5000)) for name in names}
    # Preparing may run a solver, which must do so here.
    examples = {name: (env, policy.prepare(env, h), h) for name, (env, policy, h) in examples.items()}
    rows = []
    with mock.patch.object(backend, "_platform", lambda: "gpu"):
        for card in arguments.cards:
            found = {}
            for name, (env, policy, horizon) in examples.items():
                with mock.patch.object(type(policy), "prepare", lambda self, *_: self):
                    found[name] = simulation(card, env, policy, horizon)
            for name, counts in (found | dict(other_interfaces(card) if "UCB1" in names else ())).items():
                kernels, moved = LIMITS[card].get(name, (math.inf, math.inf))
                over = counts.kernels > kernels or counts.bytes > moved or counts.host_decisions
                over = over or (name in LIMITS[card] and counts.seconds > MOST_SECONDS)
                rows.append((card, name, *counts, "EXCEEDED" if over else ""))
    headings = "card", "policy", "kernels a round", "bytes a pull", "host decisions", "compiled in s", ""
    print(tabulate(rows, headings, "github", floatfmt=".3g"))
    return int(any(row[-1] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
