"""One round of backward induction over all the arms' states, on a fixed window of levels."""

from typing import NamedTuple

import numpy as np

from jaxbandits.planning.lattice import Lattice, Shifts, add_means

_TIE = 1e-14  # relative; closer values differ by rounding


class Option(NamedTuple):
    arm: int
    after: int  # the context that it leads to
    fee: int


class Source(NamedTuple):
    """A context's values, with the states as [before, an arm's, after], and the arms that read them so."""

    context: int
    shape: tuple[int, int, int]
    arms: dict[int, Shifts]


class Backup:
    """Takes `values` [contexts, joint states, levels] a round back, in place.

    They are 0 below the window, and rise by `slope` a level above it. All views are made once, since on a
    small problem they would cost more than the arithmetic.
    """

    def __init__(
        self,
        lattice: Lattice,
        sources: list[Source],
        options: list[list[Option]],
        values: np.ndarray,
        slope: float,
    ) -> None:
        width, fall, dearest = values.shape[-1], lattice.fall, lattice.dearest
        pitch = fall + width + lattice.rise
        means: dict[tuple[int, int], np.ndarray] = {}
        self.values, self.ramp = values, slope * np.arange(1, lattice.rise + 1)
        self.reads, self.choices = [], []
        self.means = np.empty((sum(len(source.arms) for source in sources), values.shape[1] * pitch))
        rows, scratch = iter(self.means), np.zeros(self.means.shape[1])
        for context, (before, size, after), arms in sources:
            # With the arm's state first, a move is one stretch. What lies between the windows is not read.
            shape, block = (size, before, after, pitch), before * after * pitch
            own = {arm: next(rows) for arm in arms}
            sums = [(arms[arm], scratch, own[arm], block, block - pitch + width + dearest) for arm in arms]
            known = values[context].reshape(before, size, after, width)
            padded = scratch.reshape(shape).swapaxes(0, 1)
            self.reads.append(
                (known, known[..., -1:], padded[..., fall : fall + width], padded[..., fall + width :], sums)
            )
            means |= {(arm, context): row.reshape(shape).swapaxes(0, 1) for arm, row in own.items()}
        for best, listed in zip(values, options, strict=True):
            worths = [means[arm, after][..., dearest - fee :][..., :width] for arm, after, fee in listed]
            self.choices.append(
                [(o.arm, w, best.reshape(w.shape)) for o, w in zip(listed, worths, strict=True)]
            )

    def step(self, contexts: int) -> None:
        """Only the first `contexts` are brought up to date."""
        self.means.fill(0)
        for known, top, inside, above, sums in self.reads:
            inside[...] = known
            np.add(top, self.ramp, out=above)
            for each in sums:
                add_means(*each)
        for (_, first, best), *others in self.choices[:contexts]:
            best[...] = first
            for _, worth, best in others:
                np.maximum(best, worth, out=best)

    def note_best_arms(self, places: np.ndarray) -> None:
        """Fill `places`, [the first contexts, entries]. Of tied options, the first is taken."""
        for place, best, choices in zip(places, self.values, self.choices, strict=False):
            enough = best * (1 - _TIE)
            place.fill(choices[-1][0])
            for arm, worth, _ in choices[-2::-1]:
                np.putmask(place, worth >= enough.reshape(worth.shape), arm)
