import contextlib
import gc
import os
import signal
import tempfile

import jax
import matplotlib
import pytest

matplotlib.use("Agg")
# A shell starts background jobs with SIGINT ignored, which the processes that we interrupt would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
# JAX's caches hold millions of objects, which every full collection walks through.
gc.set_threshold(50_000)


def pytest_configure(config):
    """Most of the time goes in compiling, so a run's workers and subprocesses share their programs."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    folder = tempfile.TemporaryDirectory(prefix="jaxbandits-tests-")
    config.add_cleanup(folder.cleanup)
    settings = {
        "jax_compilation_cache_dir": folder.name,
        "jax_persistent_cache_min_compile_time_secs": 0.1,
    }
    for name, value in settings.items():
        jax.config.update(name, value)
        os.environ[name.upper()] = str(value)


@pytest.fixture(scope="module")
def unoptimised():
    """Quicker to compile. It rounds otherwise, so no such program is left for another file's tests."""
    jax.clear_caches()
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)
    jax.clear_caches()


@contextlib.contextmanager
def _x64():
    jax.config.update("jax_enable_x64", True)
    try:
        yield
    finally:
        jax.config.update("jax_enable_x64", False)


@pytest.fixture
def x64():
    with _x64():
        yield


@pytest.fixture
def with_x64():
    """A context manager, for tests that compare the two precisions."""
    return _x64


@pytest.fixture(scope="session")
def compilations():
    """A list that grows whenever JAX asks XLA for a program, even one found in the shared folder."""
    events = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: events.append(event) if event.endswith("backend_compile_duration") else None
    )
    return events
