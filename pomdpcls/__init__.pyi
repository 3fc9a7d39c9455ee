from . import data as data
from . import experiments as experiments
from . import models as models
from . import solvers as solvers
from ._base.errors import DataWarning as DataWarning
from ._base.errors import InputError as InputError
from ._costs.spec import CostSpec as CostSpec
from ._fitting.estimator import DiagnosisClassifier as DiagnosisClassifier
from ._fitting.methods import Method as Method
from ._fitting.published import plan as plan
from ._fitting.scorer import cost_scorer as cost_scorer
from ._policies.evaluation import Evaluation as Evaluation
from ._policies.policy import Policy as Policy
from ._policies.policy import Solution as Solution
from ._policies.session import Session as Session
from ._studies.assess import assess as assess
from ._studies.assessment import Assessment as Assessment
from ._studies.compare import Comparison as Comparison
from ._studies.compare import compare as compare
from ._studies.frontier import frontier as frontier
from ._studies.runs import Runner as Runner
from ._studies.what_if import what_if as what_if
from ._tables.cases import Cases as Cases
from ._tables.reading import read_table as read_table

__version__: str
