"""Experiments described in TOML files."""

from jaxbandits.studies.reading import presets, read
from jaxbandits.studies.running import run

__all__ = ["presets", "read", "run"]
