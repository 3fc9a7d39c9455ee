"""The forms of policy that a file can hold, by the name that it gives them. A new form adds a row."""

from pomdpcls._policies.alpha import AlphaStepper
from pomdpcls._policies.score import ScoreStepper
from pomdpcls._policies.stepper import Stepper
from pomdpcls._policies.tree import TreeStepper
from pomdpcls._policies.written.stepper import WrittenStepper

FORMS: dict[str, type[Stepper]] = {
    "tree": TreeStepper,
    "score": ScoreStepper,
    "alpha": AlphaStepper,
    "written": WrittenStepper,
}
