"""Counter-based random numbers: each is a function of seed, repetition, round and purpose alone."""

import zlib
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxbandits.core.tracing import array_module
from jaxbandits.numerics.hints import stored, stored_pair, true_on_a_gpu
from jaxbandits.numerics.variates import gamma_from_normal, log_of_fraction, normal_from_uniform

BELOW_ONE = np.float32(1 - 2**-24)
_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))


@jax.jit
def threefry(key: tuple[Array, Array], counter: tuple[Array, Array]) -> tuple[Array, Array]:
    """Threefry-2x32 at its full 20 rounds: JAX's default generator, unrolled so that it fuses on a CPU."""
    schedule = (*key, key[0] ^ key[1] ^ np.uint32(0x1BD11BDA))
    left, right = counter[0] + key[0], counter[1] + key[1]
    for group in range(1, 6):
        for bits in _ROTATIONS[(group - 1) % 2]:
            left = left + right
            right = ((right << np.uint32(bits)) | (right >> np.uint32(32 - bits))) ^ left
        left = left + schedule[group % 3]
        right = right + (schedule[(group + 1) % 3] + np.uint32(group))
    return left, right


def uniform_from_bits(bits: Array) -> Array:
    # CPUs convert signed integers in one instruction, unsigned ones in several.
    top = (bits >> np.uint32(1)).astype(jnp.int32).astype(jnp.float32)
    return jnp.minimum(top * np.float32(2**-31), BELOW_ONE)


def _normal_from_bits(bits: Array) -> Array:
    # The top 24 bits as an odd integer, so the draw is symmetric about 0 and never infinite.
    odd = (bits.astype(jnp.int32) >> np.int32(7)) | np.int32(1)
    return normal_from_uniform(odd.astype(jnp.float32) * np.float32(2**-24))


def draw_thresholds(chances: Any) -> Any:
    """Along the last axis, a uniform draw moves past each outcome whose threshold it reaches."""
    xp = array_module(chances)
    running_max: Any = lax.cummax if xp is jnp else np.maximum.accumulate
    chances = xp.asarray(chances)
    # An outcome of probability 0 must get no share of the draw, however the sums are rounded.
    ends = running_max(xp.where(chances > 0, chances.cumsum(axis=-1), 0), axis=chances.ndim - 1)
    return xp.where(ends == ends[..., -1:], 2, ends)


def seed_words(key: Array) -> Array:
    """Hash a JAX key into two words, so that neighbouring seeds have unrelated streams."""
    data = jax.random.key_data(key)
    if data.ndim != 1:
        raise ValueError(f"key must be a single key, got a batch of shape {data.shape[:-1]}; use jax.vmap")
    words = jnp.uint32(0), jnp.uint32(0)
    for start in range(0, len(data), 2):
        words = threefry(words, (data[start], data[start + 1]))
    return jnp.stack(words)


class Random(NamedTuple):
    """The random numbers of one episode at one round. The engine hands one to each method that may draw.

    Like a JAX key, it gives the same number each time it is asked. For independent draws, ask
    different children: `random.child("noise").normal()`, or `random.child(i)` with an integer array.
    Draws are float32 scalars.

    Attributes:
        words: two uint32, from the seed and the purposes named so far.
        repetition: the episode's number.
        round: completed pulls, int32.
        first_word: stands in for `bits()[0]`, where the engine has drawn it already.
        counter: stands in for `round` in the generator.
    """

    words: tuple[Array, Array]
    repetition: Array
    round: Array
    first_word: Array | None = None
    counter: Array | None = None

    def child(self, purpose: str | ArrayLike) -> "Random":
        """An independent stream, named by a string or by integers."""
        multiplier = np.uint32(0x9E3779B1)  # odd, so that the order of nested purposes matters
        first, second = self.words
        if isinstance(purpose, str):
            second = second * multiplier + np.uint32(zlib.crc32(purpose.encode()))
        else:
            first = first * multiplier + jnp.asarray(purpose).astype(jnp.uint32) + np.uint32(1)
        return Random((first, second), self.repetition, self.round, counter=self.counter)

    def bits(self) -> tuple[Array, Array]:
        """Two independent 32-bit words."""
        counter = self.round if self.counter is None else self.counter
        first, second = threefry(self.words, (self.repetition, counter.astype(jnp.uint32)))
        return first if self.first_word is None else self.first_word, second

    def key(self) -> Array:
        """A key for `jax.random`. Its samplers are several times slower on a CPU than the methods here."""
        return jax.random.wrap_key_data(jnp.stack(self.bits(), axis=-1), impl="threefry2x32")

    def uniform(self) -> Array:
        """A draw from [0, 1), so `uniform() < p` never holds at p = 0 and always holds at p = 1."""
        return uniform_from_bits(self.bits()[0])

    def integer(self, count: ArrayLike) -> Array:
        """A draw from 0 to `count` - 1. Each has a chance within 2^-32 of 1 / `count`."""
        half, mask = np.uint32(16), np.uint32(0xFFFF)
        (a, b), (c, d) = ((x >> half, x & mask) for x in (self.bits()[0], jnp.asarray(count, jnp.uint32)))
        # The upper word of the 64-bit product, from 16-bit halves.
        middle = a * d + (b * d >> half)
        return (a * c + (middle >> half) + ((b * c + (middle & mask)) >> half)).astype(jnp.int32)

    def normal(self) -> Array:
        """A standard normal draw."""
        return _normal_from_bits(self.bits()[0])

    def normal_pair(self) -> tuple[Array, Array]:
        """Two independent standard normal draws, for the price of one."""
        return stored_pair(lambda: tuple(map(_normal_from_bits, self.bits())))

    def beta(self, a: Array, b: Array, *, below_one: ArrayLike = True) -> Array:
        """A Beta(a, b) draw.

        Shapes below 1 cost a second random number. `below_one=False` promises that there are none; it
        may be a traced scalar.
        """
        # As one array until the branches read it, or each half would be copied out first.
        normals = stored(lambda: lax.complex(*map(_normal_from_bits, self.bits())))

        def draw(a: Array, b: Array, shrinkage: ArrayLike = 1.0) -> Array:
            first = gamma_from_normal(a, normals.real)
            return first / (first + gamma_from_normal(b, normals.imag) * shrinkage)

        def draw_with_small_shapes() -> Array:
            # Gamma(a) is Gamma(a + 1) U^(1/a). In logs, since both powers can underflow.
            logs = (
                log_of_fraction(1 - uniform_from_bits(word)) for word in self.child("small shapes").bits()
            )
            log_a, log_b = (
                jnp.where(shape < 1, log / shape, 0) for log, shape in zip(logs, (a, b), strict=True)
            )
            return draw(jnp.where(a < 1, a + 1, a), jnp.where(b < 1, b + 1, b), jnp.exp(log_b - log_a))

        if below_one is False:
            return stored(lambda: draw(a, b))
        return lax.cond(true_on_a_gpu(below_one), draw_with_small_shapes, lambda: draw(a, b))
