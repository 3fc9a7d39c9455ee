"""The settings of `auto`, each with its reason. They were chosen on the tuning problems of `benchmarks/`.

Limits on input, and tolerances for rounding, stand beside the code that needs them.
"""

# Adaptive bins
MOST_LEVELS = 16  # so few values that recur are each a result
CODE_CUTS = 4  # whole numbers are codes if they tell far more one by one than with so many cuts
CUT_DIGITS = 3  # significant ones, which is what a person remembers
GAP_LEEWAY = 0.1  # how far from the middle of a gap a cut may lie for the sake of roundness, as a share of it

# The teacher, which labels imagined cases
FOLDS = 5
HELD_OUT = 10_000  # cases that are enough to judge by, so that larger tables use fewer of the folds
PENALTIES = (0.01, 0.04, 0.2, 1.5)  # logistic regression's C
BOOSTING_CASES, BOOSTING_CLASSES = 700, 10  # boosting needs some cases, and grows trees for each class
PLENTY = 5000  # cases from which boosting alone beats a forest
SHARP_GAIN = 4.0  # the bits that a cut of the single tree must gain, where that stands in for boosting
LEARNER_TRUST = 0.25  # below 1, regressions that are nearly as likely as the best keep some weight
LEARNER_PRIOR = (3.0, 2.0, 0.5)  # cases credited in advance to regressions, smooth trees and sharp ones
LEAST_VOTE = 2e-3  # added before the logarithm to shares that may be 0, such as a forest's

# Imagined cases
USUAL_ROWS, MOST_ROWS = 20_000, 60_000
BANDWIDTHS = (0.7, 0.55, 0.45, 0.3, 0.15)  # tried in turn
BANDWIDTH_CASES = 500  # with more cases they narrow, as a kernel's should
USUAL_BANDWIDTH = 0.45  # passed only where smoothing blurs the classes, never because it sharpens them
EASIER, HARDER = 1.5, 3.5  # the standard errors by which smoothing may move the error on held-out cases
BANDWIDTH_ROWS = 4000  # imagined to try a bandwidth on
RAW_CASES, RAW_ERROR = 300, 0.8  # so many real cases stay as they are if a tree errs this much less on them
SHRINKAGE = 0.1  # of the copula's correlations towards 0, at the least
FILLING_SWEEPS = 8  # of stochastic EM over the gaps
FILLING_CASES = 3.0  # a class with this many results in a column fills half of its gaps from all the classes
LOANS = (1.0, 4.0, 16.0, 64.0, 256.0)  # the cases' worth of discrete results that a class may borrow
HARDLY_SEEN = 2.0  # cases of a result, up to which a class borrows more than one
DRIFT = 2.0  # how far other results move, in standard errors of their class's mean

# Both forms of policy
LEAST_ABSENCE = 0.05  # plans allow for a test being unavailable at least this often
DOUBT = 1.2  # standard errors that unsmoothed cases must save: one case is worth 1, and two are worth 1.4

# Trees
EXACT_STATES, EXACT_RESULTS = 20_000, 4  # exact planning is quick, and its many-way steps are readable
THOROUGH = (6000, 24, 5)  # the rows of a roll-out, and the moves tried at the root and at the least
QUICK = (1500, 6, 3)  # likewise, for spares and folds
PRICE_WEIGHT = 0.5  # of a price against a gain in purity, in a roll-out's greedy rule
LEAST_ROWS_SAVED = 4.0  # a roll-out's leaf must save this many rows' mean regret, or it would fit noise
LEAF_COST = 2e-4  # what a leaf must save, as a share of the total cost
EXCEPTION = 2.0  # standard errors that a spare must save to decide by the history alone
RARE_GAP = 0.02  # the share of cases below which those without a result may end in a leaf only for being few
LADDER = (0.15, 0.05, 0.015, 0.005)  # leaf costs under `max_leaves`, as shares of what testing saves
MOST_POLISHED = 12  # leaves, up to which each size under `max_leaves` has its cuts moved again
DIRECTED_SIZES = 12  # the prunings that are each held to `rises` and `falls`
ROUND_TESTS, RETRIED = 10, 4  # that may join a round, and that are tried for each place after its second
TREE_WAIT = 0.25  # a second tree is grown a test at a time, as if each bore this share of its wait

# Scores
UNIT = 0.1  # the log odds of a point at the start; at 0.2, rounding turns verdicts from seed to seed
SCORE_ROWS, FEW_ROWS = 20_000, 2000  # to fit points on; the fewer for spares and folds
MOST_STAGES, MOST_SPARE_STAGES = 24, 3
STAGE_COST = 1.5e-3  # what a stage, or one more of its results, must save, as a share of the total cost
RULE_COST = 0.2  # and a rule, as a share of that
HOPELESS = 0.1  # no test is tried that seems to save less than this share of its price
MOST_BANDS = 8  # three times as many save nothing on real tables
BAND_CASES = 1 / 3  # the real cases in a band, as a multiple of the root of them all: 30 of 8,000
BAND_GAIN = 0.002  # the share of a column's gain that each band must add
SURE_WEIGHT = 0.3  # how much results that settle the class still count in placing the bands
TURN = 4.0  # the nats that a turn in the points must gain on the real results
RIDGE = 0.05  # on each band's log odds
LEAST_SCALE = 0.3  # of the totals so far, beside a new result
ROUND_SIZES = (2, 3, 4, 6, 8, 12, MOST_STAGES)  # slow tests at a time

# Tree or score
PER_PART = 2.0  # the cases' worth of cost that each leaf or stage must earn, so that the simpler form wins
MODEL_ERROR = 0.03  # how far the model is taken to misjudge the difference, as a share of the cost
CLEAR = 0.15  # a difference that needs no cross-validation, likewise
TIE = 0.003  # and one so slight that the tree is kept
