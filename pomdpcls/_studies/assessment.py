"""What `assess` returns."""

from dataclasses import dataclass
from pathlib import Path

from pomdpcls._base import PathLike, make_folder
from pomdpcls._show.blocks import as_text
from pomdpcls._show.scores import Judgement
from pomdpcls._studies import advice
from pomdpcls._studies.standings import Standings


@dataclass(frozen=True, eq=False, repr=False)
class Assessment(Standings):
    """Protocols by money and health. All figures are per case.

    `strategies` has a row for each, the cheapest first: its `cost` and `effect` with 95% intervals such as
    `cost_low`, whether it is `efficient`, its `icer`, any `dominance` ("plain", "extended" or "equal") and
    whom it is `beaten_by`, whether it is `within_capacity` and was `planned`, and its `net_benefit` at the
    costs' worth. `acceptability` has, by worth, the probability that each is the best. `evpi` is the expected
    value of perfect information at the costs' worth, and `evppi` that of each figure alone. `policies` and
    `evaluations` have every strategy by name, and `solutions` the planned ones. `assumptions` says what all
    this takes for granted.
    """

    assumptions: tuple[str, ...]
    _has_cases: bool

    def save(self, folder: PathLike) -> list[Path]:
        """Write each planned protocol into a folder, as NAME.policy, and return the files."""
        paths = [make_folder(folder) / f"{name}.policy" for name in self.solutions]
        for name, path in zip(self.solutions, paths, strict=True):
            self.policies[name].save(path)
        return paths

    def report(self, path: PathLike, title: str = "the given figures") -> None:
        """Write the report for a committee: one HTML page without scripts. `title` says what it is on."""
        from pomdpcls._studies.committee import write_report

        name = self.chosen
        judgement = Judgement([name], [self.evaluations[name]], self.costs)
        write_report(
            path, title, (name, self.policies[name]), self, judgement, self.assumptions, self._has_cases
        )

    def __str__(self) -> str:
        notes = "\n".join(self.assumptions)
        return as_text([advice.conclusion(self), *advice.icer_table(self), *advice.information(self), notes])
