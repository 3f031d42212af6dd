"""Random numbers and special functions, written without loops so that they vectorise."""

from jaxbandits.numerics.beta_quantile import beta_upper_quantile
from jaxbandits.numerics.kl import kl_upper_bound
from jaxbandits.numerics.random import Random

__all__ = ["Random", "beta_upper_quantile", "kl_upper_bound"]
