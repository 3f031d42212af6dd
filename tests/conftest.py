import contextlib

import jax
import matplotlib
import pytest

matplotlib.use("Agg")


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
    """A list that grows whenever XLA compiles a program."""
    events = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: events.append(event) if event.endswith("backend_compile_duration") else None
    )
    return events
