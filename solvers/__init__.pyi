from ._points.diagnosis.solver import PBVI as PBVI
from ._points.general.policy import AlphaVectors as AlphaVectors
from ._points.general.solver import PointBased as PointBased
from ._points.general.solver import POMDPSolution as POMDPSolution
from ._trees.aostar.solver import AOStar as AOStar
from ._trees.greedy import Greedy as Greedy
from ._trees.lattice.solver import ValueIteration as ValueIteration
from ._trees.rollout.solver import Rollout as Rollout
