"""The exact optimum under a budget, by backward induction over the level and all the arms' states.

It runs on the host, since most problems are solved in less time than a kernel takes to compile, and the
window of levels changes as it goes.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxbandits.planning.arms import KnownArms
from jaxbandits.planning.backup import Backup, Option, Source
from jaxbandits.planning.lattice import Lattice, exact_lattice
from jaxbandits.planning.windows import windows
from jaxbandits.runtime.machine import check_table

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
        if lattice.known.budget >= 2**52:
            raise ValueError(f"{who} cannot count a budget of {known.budget:g} in steps of {lattice.step:g}")
        self.lattice: Lattice = lattice
        self.known, self.objective, self.keep_choices = lattice.known, objective, keep_choices
        self.states, fees = math.prod(known.sizes), self.known.fees
        self.spread, self.dearest = lattice.rise + lattice.fall, lattice.dearest
        # Rounds that share a window: enough to hide the cost of setting it up, few enough to keep it tight.
        self.stage = min(max(2048 // (self.states * self.spread + 1), min(known.rounds // 32, 8), 1), 32)
        self.has_setup = bool((fees[..., 0] != fees[..., 1]).any())
        arms = len(known.arms)
        self.later_contexts = arms * 2 ** ((arms - 1) * self.has_setup) if self.dearest else 1
        self.arm_type = np.min_scalar_type(arms - 1)
        self._check_fit(who)
        self.contexts, self.options = self._contexts()
        self.sources = self._sources()

    def _check_fit(self, who: str) -> None:
        rounds = self.known.rounds
        low, high = self._windows(np.linspace(0, rounds - 1, min(rounds, 256)))
        widths, rows = high - low + 1, self.states * self.later_contexts
        means = self.later_contexts if self.dearest else len(self.known.arms)
        largest = self.states * (int(widths.max()) + self.spread)
        entries = self.keep_choices * rows * int(1.25 * widths.mean() * rounds)
        job = (
            f"{who}, for {rounds} rounds of up to {widths.max():.0f} budgets, {self.lattice.step:g} apart"
            + f", and about 10^{math.log10(rows):.1f} joint states" * (rows > 1)
        )
        working = largest * (means + 2 * self.later_contexts + 4) + _NUMBERS_A_ROUND * rounds
        check_table(entries, self.arm_type, working, f"{job},")

    def _contexts(self) -> tuple[np.ndarray, list[list[Option]]]:
        """Their numbers, and each one's options in the order that breaks ties: stay, or the best mean."""
        known, count = self.known, len(self.known.arms)
        ranked = sorted(range(count), key=lambda arm: -known.arms[arm].mean)
        if not self.dearest:
            return np.zeros((1, 1), np.int32), [[Option(arm, 0, 0) for arm in ranked]]
        sets = 2**count if self.has_setup else 1
        pairs = [(last, s) for last in range(count) for s in range(sets) if sets == 1 or s >> last & 1]
        numbers = np.full((count + 1, sets), len(pairs), np.int32)
        numbers[tuple(np.transpose(pairs))] = np.arange(len(pairs))

        def option(last: int, entered: int, arm: int) -> Option:
            after = numbers[arm, (entered | 1 << arm) % sets]
            return Option(arm, int(after), int(known.fees[last, arm, entered >> arm & 1]))

        return numbers, [
            [option(last, entered, arm) for arm in sorted(ranked, key=last.__ne__)]
            for last, entered in [*pairs, (count, 0)]
        ]

    def _sources(self) -> list[Source]:
        sizes = self.known.sizes
        found: dict[Any, Source] = {}
        shifts = list(map(self.lattice.shifts, self.known.arms))
        for arm, after in sorted({option[:2] for options in self.options for option in options}):
            before = math.prod(sizes[:arm]) if sizes[arm] > 1 else 1
            key = after, (before, sizes[arm], self.states // before // sizes[arm])
            found.setdefault(key, Source(*key, {})).arms[arm] = shifts[arm]
        return list(found.values())

    def solve(self, horizons: Sequence[int]) -> tuple[np.ndarray, Choices | None]:
        """The best value for each of these horizons, none of them beyond the problem's, and the choices.

        One pass serves all, since a value depends on the round only through the rounds left.
        """
        known, step, offset = self.lattice[:3]
        rounds, first, slope = known.rounds, int(known.budget), step if self.objective == "budget" else 0.0
        start = sum(state * math.prod(known.sizes[arm + 1 :]) for arm, state in enumerate(known.start))
        found = dict.fromkeys((min(horizon, rounds) for horizon in horizons), 0.0)
        lows, highs = (x.astype(np.int64) for x in self._windows(np.arange(rounds)))
        choices = self._blank_choices(lows, highs - lows + 1) if self.keep_choices else None

        low = int(lows[-1])
        values = np.full((len(self.options), self.states, 1), offset + low * step if slope else 1.0)
        for begin in reversed(range(0, rounds, self.stage)):
            levels = np.arange(lows[begin], highs[begin] + 1)
            values, low = _at(values, levels - low, slope), int(lows[begin])
            backup = Backup(self.lattice, self.sources, self.options, values, slope)
            for t in reversed(range(begin, min(begin + self.stage, rounds))):
                contexts = self.later_contexts if t else len(self.options)
                backup.step(len(self.options) if rounds - t in found else contexts)
                if rounds - t in found:
                    found[rounds - t] = _at(values[-1, start], first - low, slope)
                if choices:
                    places = choices.arms[choices.starts[t] :][: contexts * self.states * len(levels)]
                    backup.note_best_arms(places.reshape(contexts, -1))
            del backup  # before the next one takes its memory
        best = np.array([found[min(horizon, rounds)] for horizon in horizons])
        return best if slope else np.minimum(best, 1), choices

    def _windows(self, rounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each round's lowest and highest level: those of its stage, and of the round that follows that."""
        stages, own = np.unique(rounds // self.stage, return_inverse=True)
        covered = np.minimum(stages[:, None] * self.stage + np.arange(self.stage + 1), self.known.rounds)
        low, high = windows(self.lattice, self.objective, covered)
        return low.min(axis=1)[own], high.max(axis=1)[own]

    def _blank_choices(self, lows: np.ndarray, widths: np.ndarray) -> Choices:
        counts = self.states * self.later_contexts * widths
        counts[0] = self.states * len(self.options) * widths[0]
        # Sizes come from a short ladder, so that the cells of a sweep mostly share a compiled program.
        total = int(counts.sum())
        grain = 2 ** max(total.bit_length() - 3, 16)
        arms, sizes = np.zeros(-(-total // grain) * grain, self.arm_type), self.known.sizes
        strides = np.append(self.states // np.cumprod(sizes), self.states)
        step, offset = self.lattice.step, self.lattice.offset
        return Choices(
            arms, counts.cumsum() - counts, lows * 1.0, widths, self.contexts, strides, step, offset
        )


def _at(values: np.ndarray, positions: Any, slope: float) -> Any:
    """`values[..., positions]`, rising by `slope` a position beyond the last."""
    inside = np.minimum(positions, values.shape[-1] - 1)
    return values.take(inside, axis=-1) + slope * (positions - inside)
