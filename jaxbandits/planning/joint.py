"""The exact optimum under a budget, by backward induction over the level and all the arms' states.

It runs on the host, since most problems are solved in less time than a kernel takes to compile, and each
round has a window of levels of its own.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxbandits.planning.arms import KnownArms
from jaxbandits.planning.lattice import Lattice, Shifts, add_means, exact_lattice, shifts_of
from jaxbandits.planning.windows import windows
from jaxbandits.runtime.machine import check_table

_TIE = 1e-14  # relative; closer values differ by rounding
_NUMBERS_A_ROUND = 25


class Choices(NamedTuple):
    """The best arm is at `arms[starts[t] + (context * joint states + state) * width + level - lows[t]]`."""

    arms: Any
    starts: Any  # [rounds]
    lows: Any  # [rounds]; floats, since a level can exceed int32
    widths: Any  # [rounds]
    contexts: Any  # [K + 1 arms last played, sets of arms entered], or [1, 1] without fees
    strides: Any  # [K], of each arm's state in the joint one, then the number of joint states
    step: Any
    offset: Any


class _Option(NamedTuple):
    arm: int
    after: int  # the context that it leads to
    fee: int


class _Source(NamedTuple):
    """A context's values, with the states as [before, an arm's, after], and the arms that read them so."""

    context: int
    shape: tuple[int, int, int]
    arms: dict[int, Shifts]


class Induction:
    """A problem that is known to fit in memory.

    A context is what the fees depend on: the arm last played, and with set-up costs the arms entered so far.
    The last one is that of the first round.
    """

    def __init__(self, known: KnownArms, objective: str, who: str, *, keep_choices: bool) -> None:
        if (lattice := exact_lattice(known)) is None:
            shown = ", ".join(f"{reward:.9g}" for reward in np.unique(known.rewards)[:3])
            raise ValueError(
                f"{who} needs rewards and fees that are multiples of one step, such as 1, 0.25 or 0.01, and "
                f"these include {shown}. Round them, or for Markov arms use BudgetIndex"
            )
        self.lattice: Lattice = lattice
        self.known, self.objective, self.keep_choices = lattice.known, objective, keep_choices
        self.states, fees = math.prod(known.sizes), self.known.fees
        self.rise, self.fall, self.dearest = lattice.rise, lattice.fall, int(fees.max())
        self.has_setup = bool((fees[..., 0] != fees[..., 1]).any())
        arms = len(known.arms)
        self.later_contexts = arms * 2 ** ((arms - 1) * self.has_setup) if self.dearest else 1
        self.arm_type = np.min_scalar_type(arms - 1)
        self._check_fit(who)
        self.contexts, self.options = self._contexts()
        self.sources = self._sources()

    def _check_fit(self, who: str) -> None:
        rounds = self.known.rounds
        low, high = windows(self.lattice, self.objective, np.linspace(0, rounds - 1, min(rounds, 1024)))
        widths, rows = high - low + 1, self.states * self.later_contexts
        means = self.later_contexts if self.dearest else len(self.known.arms)
        largest = self.states * (int(widths.max()) + self.rise + self.fall)
        entries = self.keep_choices * rows * int(1.25 * widths.mean() * rounds)
        job = (
            f"{who}, for {rounds} rounds of up to {widths.max():.0f} budgets, {self.lattice.step:g} apart"
            + f", and about 10^{math.log10(rows):.1f} joint states" * (rows > 1)
        )
        working = largest * (means + 2 * self.later_contexts + 4) + _NUMBERS_A_ROUND * rounds
        check_table(entries, self.arm_type, working, f"{job},")

    def _contexts(self) -> tuple[np.ndarray, list[list[_Option]]]:
        """Their numbers, and each one's options in the order that breaks ties: stay, or the best mean."""
        known, count = self.known, len(self.known.arms)
        ranked = sorted(range(count), key=lambda arm: -known.arms[arm].mean)
        if not self.dearest:
            return np.zeros((1, 1), np.int32), [[_Option(arm, 0, 0) for arm in ranked]]
        sets = 2**count if self.has_setup else 1
        pairs = [(last, s) for last in range(count) for s in range(sets) if sets == 1 or s >> last & 1]
        numbers = np.full((count + 1, sets), len(pairs), np.int32)
        numbers[tuple(np.transpose(pairs))] = np.arange(len(pairs))

        def option(last: int, entered: int, arm: int) -> _Option:
            after = numbers[arm, (entered | 1 << arm) % sets]
            return _Option(arm, int(after), int(known.fees[last, arm, entered >> arm & 1]))

        return numbers, [
            [option(last, entered, arm) for arm in sorted(ranked, key=last.__ne__)]
            for last, entered in [*pairs, (count, 0)]
        ]

    def _sources(self) -> list[_Source]:
        sizes = self.known.sizes
        found: dict[Any, _Source] = {}
        shifts = [shifts_of(arm, self.dearest - self.fall) for arm in self.known.arms]
        for arm, after in sorted({option[:2] for options in self.options for option in options}):
            before = math.prod(sizes[:arm]) if sizes[arm] > 1 else 1
            key = after, (before, sizes[arm], self.states // before // sizes[arm])
            found.setdefault(key, _Source(*key, {})).arms[arm] = shifts[arm]
        return list(found.values())

    def solve(self, horizons: Sequence[int]) -> tuple[np.ndarray, Choices | None]:
        """The best value for each of these horizons, none of them beyond the problem's, and the choices.

        One pass serves all, since a value depends on the round only through the rounds left.
        """
        known, (_, step, offset) = self.known, self.lattice
        rounds, first = known.rounds, int(known.budget)
        lows, highs = (x.astype(np.int64) for x in windows(self.lattice, self.objective, np.arange(rounds)))
        choices = self._blank_choices(lows, highs - lows + 1) if self.keep_choices else None
        slope = step if self.objective == "budget" else 0.0
        start = sum(state * math.prod(known.sizes[arm + 1 :]) for arm, state in enumerate(known.start))
        found = dict.fromkeys((min(int(horizon), rounds) for horizon in horizons), 0.0)

        # Values rise by `slope` a level above their window, so one column holds all those at the horizon.
        base = max(int(lows[-1]) - self.fall, 1)
        values = [np.full((self.states, 1), offset + base * step if slope else 1.0)] * self.later_contexts
        ramp = slope * np.arange(1, int((highs - lows).max()) + self.rise + self.fall + 2)
        for t, low, high in zip(
            reversed(range(rounds)), lows[::-1].tolist(), highs[::-1].tolist(), strict=True
        ):
            width = high - low + 1
            means = self._means(values, base - low + self.fall, width, ramp)
            wanted = t == 0 or rounds - t in found
            values, base = [], low
            for context, options in enumerate(self.options[: self.later_contexts + wanted]):
                place = None
                if choices and (t == 0 or context < self.later_contexts):
                    at = int(choices.starts[t]) + context * self.states * width
                    place = choices.arms[at : at + self.states * width]
                values.append(self._best(options, means, width, place))
            if wanted:
                found[rounds - t] = values[-1][start, min(first, high) - low] + slope * max(first - high, 0)
        best = np.array([found[min(int(horizon), rounds)] for horizon in horizons])
        return best if slope else np.minimum(best, 1), choices

    def _means(self, values: list[np.ndarray], below: int, width: int, ramp: np.ndarray) -> dict[Any, Any]:
        """By arm and next context, the mean value after a move, from the window less the dearest fee.

        `below` counts the levels of ruin within reach. Each mean has shape [before, states, after, levels].
        """
        pitch, means = width + self.fall + self.rise, {}
        for context, (before, size, after), arms in self.sources:
            known = values[context].reshape(before, size, after, -1).swapaxes(0, 1)[..., : pitch - below]
            end = below + known.shape[-1]
            padded = np.zeros((size, before, after, pitch))
            padded[..., below:end] = known
            np.add(known[..., -1:], ramp[: pitch - end], out=padded[..., end:])
            flat, block = padded.ravel(), before * after * pitch
            for arm, shifts in arms.items():
                mean = np.zeros(flat.size)
                # The other arms' states go in one stretch. What lies between their windows is not read.
                add_means(shifts, flat, mean, block, block - pitch + width + self.dearest)
                means[arm, context] = mean.reshape(padded.shape).swapaxes(0, 1)
        return means

    def _best(self, options: list[_Option], means: dict[Any, Any], width: int, place: Any) -> np.ndarray:
        """One context's values, [joint states, width]. The best arms go to `place`, unless it is None."""
        worths = [
            means[arm, after][..., self.dearest - fee : self.dearest - fee + width]
            for arm, after, fee in options
        ]
        best = worths[0].copy()
        for worth in worths[1:]:
            best = best.reshape(worth.shape)
            np.maximum(best, worth, out=best)
        if place is not None:
            enough = best * (1 - _TIE)
            place.fill(options[-1].arm)
            for option, worth in zip(options[-2::-1], worths[-2::-1], strict=True):
                np.copyto(place, option.arm, where=(worth >= enough.reshape(worth.shape)).ravel())
        return best.reshape(self.states, width)

    def _blank_choices(self, lows: np.ndarray, widths: np.ndarray) -> Choices:
        counts = self.states * self.later_contexts * widths
        counts[0] = self.states * len(self.options) * widths[0]
        # Sizes come from a short ladder, so that the cells of a sweep mostly share a compiled program.
        total = int(counts.sum())
        grain = 2 ** max(total.bit_length() - 3, 16)
        arms, sizes = np.zeros(-(-total // grain) * grain, self.arm_type), self.known.sizes
        strides = np.append(self.states // np.cumprod(sizes), self.states)
        step, offset = self.lattice[1:]
        return Choices(
            arms, counts.cumsum() - counts, lows * 1.0, widths, self.contexts, strides, step, offset
        )
