"""The kinds of study. Each is imported when a file asks for it, so that the others cost no time."""

import pkgutil

from jaxbandits.studies.base import Study

KINDS = {
    "simulation": "jaxbandits.studies.simulation:SimulationStudy",
    "switching": "jaxbandits.studies.markov:SwitchingStudy",
    "markov": "jaxbandits.studies.markov:MarkovStudy",
    "tuning": "jaxbandits.studies.tuning:TuningStudy",
}
# A shard names the function that joins its parts. Only these are called, whatever a file may say.
ASSEMBLERS = {
    "assemble_comparison": "jaxbandits.runs.simulation:assemble_comparison",
    "assemble_sweep": "jaxbandits.runs.sweep:assemble_sweep",
    "assemble_switching": "jaxbandits.runs.switching:assemble_switching",
    "assemble_problem": "jaxbandits.runs.markov_problem:assemble_problem",
    "assemble_tuned": "jaxbandits.studies.tuning:assemble_tuned",
}


def study_class(kind: str) -> type[Study]:
    if kind.casefold() not in KINDS:
        raise ValueError(f"kind must be one of {', '.join(KINDS)}, got {kind!r}")
    return pkgutil.resolve_name(KINDS[kind.casefold()])


def kind_of(study: Study) -> str:
    return next(kind for kind, name in KINDS.items() if name.endswith(f":{type(study).__name__}"))
