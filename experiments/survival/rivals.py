"""SurvivalUCB against every other learner of the library, all at their defaults.

python experiments/survival/rivals.py [held_out | confirmation | development]
"""

import inspect
import sys

import numpy as np
import problems
from scipy import stats
from tqdm import tqdm

import jaxbandits as jb
from jaxbandits import policies

OURS, GRID = "SurvivalUCB", 17
CLOSEST = "EmpiricalSum", "Exploit", "MaRaB"  # in survival and in budget, on the held-out problems
METRICS = "survival", "share", "budget"  # the share is of the problem's ideal budget


def learners(problem):
    """Those that accept the problem. Counting many values is slow, so there they are rounded to a grid."""
    support = problem.env.support
    grid = GRID if support is not None and len(np.unique(support)) > GRID else None
    found = {}
    for name in policies.__all__:
        cls = getattr(policies, name)
        if not issubclass(cls, policies.IndexPolicy) or inspect.isabstract(cls) or cls.needs_means is True:
            continue
        if cls is policies.Neural:  # untrained, it is the policy that it wraps
            continue
        arguments = inspect.signature(cls).parameters
        options = {"policy": policies.UCB1(), "grid": grid}
        policy = cls(**{key: value for key, value in options.items() if key in arguments})
        try:
            policy.prepare(problem.env, problem.horizon)
        except ValueError:
            continue
        found[name] = policy
    return found


def play(problem, entrants, episodes, seed):
    """Each learner's `METRICS`, and a row that sets ours against the best of the others in each."""
    sizes = {"horizon": problem.horizon, "repetitions": episodes, "seed": seed}
    results = jb.compare(problem.env, entrants, progress=False, **sizes)
    found = {}
    for name, result in results.items():
        budget = result.mean_budget().value
        found[name] = np.array([result.survival_rate().value, budget / problem.ideal_budget, budget])
    row = {"kind": problem.kind, "arms": problem.env.num_arms, "horizon": problem.horizon}
    row |= {"cushion": f"{problem.cushion:.1f}", "risk": problem.risk, "safe arm": problem.safe_arm}
    for column, (metric, unit) in enumerate({"survival": 1, "budget": problem.ideal_budget}.items()):
        rival = max((name for name in found if name != OURS), key=lambda name: found[name][column])
        lead = jb.Estimate(*(x / unit for x in results.difference(OURS, rival, metric)[:3]))
        heading = METRICS[column]
        row |= {heading: f"{found[OURS][column]:.3f}", f"{heading} lead": lead, f"{heading} rival": rival}
    return found, row


def mean_over_problems(values):
    return jb.Estimate(values.mean(), *stats.ttest_1samp(values, 0).confidence_interval())


def summary(found):
    """A row for each learner: its means on the problems that it accepts, and our lead on the same ones."""
    rows = []
    for name in dict.fromkeys(name for each in found for name in each):
        ours, theirs = (np.array([each[who] for each in found if name in each]) for who in (OURS, name))
        row = {"learner": name, "problems": len(theirs)}
        for metric, mine, its in zip(METRICS, ours.T, theirs.T, strict=True):
            lead = "" if name == OURS else mean_over_problems(mine - its)
            row |= {metric: f"{its.mean():.{0 if metric == 'budget' else 3}f}", f"{metric} lead": lead}
        rows.append(((ours - theirs)[:, :2].sum(axis=1).mean(), row))
    return jb.Table([row for _, row in sorted(rows, key=lambda pair: pair[0])])


def main(name="held_out"):
    played = []
    for seed, problem in enumerate(tqdm(getattr(problems, name)(), unit=" problems")):
        entrants, episodes = learners(problem), 2000
        if name == "confirmation":  # problems differ far more than episodes do
            entrants, episodes = {who: entrants[who] for who in (OURS, *CLOSEST) if who in entrants}, 250
        played.append(play(problem, entrants, episodes, seed))
    found, rows = zip(*played, strict=True)
    print(jb.Table(rows).to_markdown(), summary(found).to_markdown(), sep="\n\n", end="\n\n")
    for metric in METRICS[:2]:
        leads = [row[f"{metric} lead"] for row in rows]
        ahead, behind = sum(lead.low > 0 for lead in leads), sum(lead.high < 0 for lead in leads)
        print(f"In {metric}, clearly ahead of each problem's best rival on {ahead}, and behind on {behind}")
    for kind in problems.KINDS:
        of_kind = [each for each, row in zip(found, rows, strict=True) if row["kind"] == kind]
        print(f"\n{kind}\n\n{summary(of_kind).to_markdown()}")


if __name__ == "__main__":
    main(*sys.argv[1:])
