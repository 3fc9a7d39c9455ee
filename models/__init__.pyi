from ._base import Model as Model
from ._empirical import EmpiricalModel as EmpiricalModel
from ._forms import HiddenStates as HiddenStates
from ._pomdp.model import POMDP as POMDP
from ._pomdp.rock_sample import rock_sample as rock_sample
from ._pomegranate.model import PomegranateModel as PomegranateModel
from ._rdbc.model import RDBC as RDBC
from ._smoothed.model import SmoothedModel as SmoothedModel
