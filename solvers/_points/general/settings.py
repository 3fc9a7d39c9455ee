"""Every tuned number of the general solver, with its reason. `benchmarks/pomdp.py --set` tries other values.

None of them bears on whether a bound is true.
"""

# The reduction
DENSE_SHARE = 0.03  # of nonzero transitions, above which a dense product is the faster
PATIENT = 0.999  # a discount above which iteration is too slow, so that runs which end are treated as goals
SPANS = 25, 50, 100, 200, 400, 1000  # effective horizons of models with goals: few, since each compiles anew
ITERATION_SHARE = 1 / 5  # of the time limit, for each of the first bounds
INITIAL_TOLERANCE = 0.01  # of the precision: the initial plans may turn out to be optimal
INFORMED_TOLERANCE = 0.1  # of the precision: trials lower this bound anyway
MOST_INFORMED_PRODUCTS = 5e7  # in a step of the fast informed bound, which then takes a tenth of a second
FEWEST_BLIND_SWEEPS, BLIND_CELLS = 20, 4e8  # the blind policies get about a second
SWEEP_OVERHEAD_CELLS = 10_000  # what calling NumPy costs a tiny model
MOST_FACTORING_WORK = 1e10  # operations in an LU factoring; past them an iterative solve is the faster
STEP_PENALTY = 0.01  # of the precision, paid at each step, so that a policy never puts off a prize for ever
DELAY_PENALTY = 1e-4  # of the prize: as little as float32 can show the walkers
MOST_SUPPORTS = 5000  # that are listed where barred actions need them; a stated limit
FEW_SUPPORTS = 500  # that are listed only to see whether a run can idle
MOST_LOOKS_FOR_NODES, MOST_LOOKS_FOR_REGIONS = 2**17, 2**14  # about ten seconds, and one
FEWEST_STATES_FOR_REGIONS, FEWEST_REGIONS = 200, 4  # below these one dense product beats gathering blocks
FEWEST_STATES_IN_A_SEEN_REGION = 8  # where an action has branches, each is a product of its own

# The sizes of a sweep
SMALLEST_SHAPE = 4, 16, 8  # actions, states and observations: tiny models share one compiled program
EXACT_STATES = 32  # up to which float64 costs no more than float32
WIDE = 256  # states in a block, from which each is ranked by a product of its own
WALKERS, WIDE_WALKERS, GPU_FACTOR = 16, 8, 8  # enough to fill a core's vector units; a GPU takes more
MOST_GIVEN = 8  # beliefs from the upper bound's trials in a layer, as many as a trial's first beam
POOL_WORK, POOL_SECONDS = 1e9, 160  # twice the plans pay once there is four times the time, up to so long
FEWEST_PRODUCTS = 8000  # for each plan in a backup; fewer are hidden by the fixed costs
TINY_POOL, BLOCK_POOL, MOST_POOL = 256, 128, 4096  # plans in use: in a tiny model, in a block, and at all
WIDE_POOL_DIVISOR, FEWEST_WIDE_POOL = 16, 32  # the blocks of a MOMDP share the work
GPU_BLOCK_POOL, GPU_POOL = 512, 8192
PLANS_A_STATE = 96  # in a GPU's first pool: 8,192 suited hallway2's 92 states on an H100
TINY_ARCHIVE = 2**16  # plans
ARCHIVE_CELLS, FEWEST_SECONDS = 2**22, 8  # that a CPU fills in a second; short solves share one shape
MOST_POLICY_CELLS, MOST_GPU_CELLS = 2**26, 2**29  # 512 MB and 4 GB of vectors
USUAL_MEMORY = 2**32  # bytes, of a card that does not say
ARCHIVE_SHARE, RANKING_SHARE = 1 / 8, 1 / 16  # of a card, which others may share
MOST_RANKING_BYTES = 2**31  # by which one product fills the largest card
DEPTH_SPANS, DEPTHS = 2.5, (64, 2500)  # layers: room for the longest walk, or for two trials
FEWEST_STATES_FOR_NARROW, NARROW_SHARE = 128, 1 / 4  # beliefs on so few of so many states skip their zeros
FEWEST_NARROW_STATES = 16  # one vector register
CACHED_CELLS = 2**20  # up to which one product with all the plans is as quick as skipping zeros
STRIDE = 8  # steps between a GPU's words with the host; a sweep then wastes 4 on average, of 25 or more

# Walks
WALK_SPANS, WIDE_WALK_SPANS = 1.25, 2  # effective horizons; wide blocks get few sweeps, so each goes further
FIRST_WALK, DEEPENING = 150, 5  # steps: a long horizon is reached gradually, by so many more each time
GUIDED_SHARE = 0.25  # of the walkers follow the upper bound; in the first sweep all do
STRAYING, GUIDED_STRAYING = 0.05, 0.3  # how often a walker takes an action at random
RESTART_GAP = 1e-3  # of the gap at the start: where less is left to gain, a walker starts afresh
# A walker drops states that are less likely than this share of its likeliest; more, to keep beliefs narrow.
BELIEF_CUTOFF, NARROW_CUTOFF = 1e-12, 1e-3
GUIDE_RUNS, GUIDE_STEPS = 32, 60  # of an earlier policy, to find its beliefs

# The schedule
MARGIN = 0.002  # the share of the gap that may be lost by refusing plans that gain little
PROGRESS = 1e-5  # of the gap: a sweep that gains less has stalled
STALLS_FOR_UPPER, STALLED_SHARE = 4, 4  # after so many the policy is likely optimal: trials get more time
STALLS_FOR_FLOAT64 = 8  # after so many, rounding may be what holds the policy back
LOOK_SPACING = 1 / 4  # of the sweeps so far, between the host's looks at the plans, each of which copies them
FULL = 0.9  # of the archive in use after a look, at which the solve ends
CROWDED, GROWTH = 0.75, 4  # a pool of which one sweep uses this share grows by this factor, if it may
GROWTH_PAUSES = 3  # that must fit in the time left, for compiling again to pay
FIRST_POLICY_ITERATION, POLICY_ITERATION_WAIT = 4, 6  # sweeps before the first attempt, and after a success
POLICY_ITERATION_CELLS = 10**8 / 3  # that each sweep lets policy iteration spend
TRAILS, TRIAL_STEPS = 4, 10  # sweeps whose beliefs shape a controller; steps in which a poor one shows itself
FINAL_LOSS = 0.01  # of the precision, that the finished policy may give up to become a small controller
TURN = 0.03  # seconds of sweeps that are sent at once, so that a fast device need not wait for the host
FETCHING = 4e7  # numbers a second, at the least, when the policy is fetched at the end
PROBE = 0.8  # of its estimate, that a device which was ready early is next taken to need

# Compaction
FEWEST_COMPACTED = 200  # plans
COMPACT_LOSS, COMPACT_GAP = 0.002, 0.25  # of the value, and of the gap, that a compact policy may give up
COMPACTING, COMPACTING_WIDTH = 1.4e6, 128  # numbers a second on a busy machine; a plan counts as so many
COMPACTING_BLOCKS = 4  # times as many at most, where plans are linked block by block
COMPACT_MARGIN, COMPACT_GROWTH = 0.4, 1.5  # of that loss, as the choice of plans reckons it; after a failure
REPAIRS, OCCUPANCY_SWEEPS = 3, 40  # of a controller that falls short, and steps to see where its runs go
WORTH_A_LINK = 0.05  # of the greatest gain: changing every link that gains would send runs astray
COMPACTING_SHARE = 0.18  # of the time limit that is set aside, at most
OCCUPANCY_CELLS = 2**17  # in the beliefs that are followed at a step
LEAST_OCCUPANCY = 3e-3  # the weight that is left when those runs end
KRYLOV_STEPS, PEAKED = 200, 20  # before plain iteration goes on; its largest residual over the usual one

# The upper bound
FIRST_TRIAL = 25  # steps; later ones are deeper by `DEEPENING`
BEAM, BEAM_CELLS = 8, 2**14  # beliefs at each step of a trial, and the most numbers in them
TRIALS_A_WIDENING = 4  # after so many, trials grow wider and deeper
TRIAL_GOALS = 0.95, 0.95, 0.95, 0.5  # of the gap, in turn: HSVI2's shallow trials gain most; a deep one ends
CORNERS, MOST_STATES_FOR_CORNERS = 32, 512  # backed up after each trial; in larger models too few to matter
SETTLING_TOLERANCE, SETTLING_SWEEPS = 0.01, 200  # of the gap, for value iteration on the sampled points
SHORTLIST = 3  # points whose share of a belief is found exactly
POINT_CELLS, MOST_POINTS = 2**24, 2**15  # in the points, and of them
MOST_POINT_STEPS = 16  # of a horizon, each of which adds as many
EXPANSION_CELLS = 2**23  # in the beliefs of PBVI's expansion

# On the host, with dense tables
SMALL_STATES, SMALL_OUTCOMES, SHORT_HORIZON = 32, 256, 256  # of a plain model that NumPy tries first
HOST_SECONDS, HOST_ROUNDS = 0.5, 3  # that it gets for ever, or over a horizon: about a fifth of JAX's start
HOST_SPEED, EVALUATION_WORK = 3e8, 8  # scores a second, and their worth of one number in an evaluation
HOST_BATCH_CELLS = 2**18  # scores at a time, which stay in a core's cache
HOST_PASSES, MOST_HOST_SWEEPS = 8, 2000  # of policy iteration after a trial, and of one evaluation
HOST_INFORMED_SWEEPS = 30  # the first trial backs up the corners, and then settles them far more cheaply
MOST_CORNER_CELLS = 1e8  # in all the steps of that bound, which then takes about half a second
MOST_SOLVED_CELLS = 400  # plans × states, up to which a linear solve beats iteration
HOST_WALKERS = 4  # beliefs that follow the policy
MOST_SOLVED_POINTS = 200  # of the upper bound, up to which linear solves beat sweeps
WORTH_REFRESHING = 0.05  # of the gap, that some point must have lost for all to be backed up again
FEWEST_EXPLORED = 3  # steps along the policy, and turns for the user's own beliefs
PILOT_SPREAD, FIRST_SPREAD, MOST_SPREAD = 24, 256, 4096  # beliefs at every step; they double each round
SPREAD_CHOICE = 16  # times as many, of which each step draws its own
FIRST_PASS_WORK = 5e9  # products, in about a second
JITTER, LEAST_RISK = 1.5, 1e-4  # the spread of log chances around those met, and the least tilt from a corner
RIVALS = 4  # the nearest plans, with which one is crossed or by which it is pruned
FIRST_TRIALS, TRIAL_DOUBLINGS = 0.01, 8  # seconds after the first round
FIRST_GRID, GRID_GROWTH = 512, 4  # points: with three live states, each growth quarters the error
MOST_GRID_STATES, MOST_GRID_CELLS = 12, 2**24  # past these a grid is too coarse to help, or too large
KNOT_BLUR, EVEN_KNOTS = 0.25, 0.02  # on the logistic scale, and the share of knots that ignore where runs go
GRID_SWEEPS = 100  # most models mix, and need about 30
FEW_GRID_STATES, GRID_GAIN = 5, 0.6  # for ever: grids grow while each leaves this share of the last gap

# Many models at once
PILOT_PRECISION = 0.6  # of the precision, that their mean must reach, as others may be harder
SHARED_BELIEFS, SHARED_POOL = 96, 16  # at each step, and the unit in which the plans' room is given
CPU_MODELS, GPU_MODELS, BATCH_CELLS = 10, 256, 2**25  # in one call, and the most numbers that they may hold
BATCHES_AT_ONCE = 2  # so that the host prepares one while the device solves another

# Limits on the uses of actions
PRICED_SHARE = 0.1  # of the time left, for each solve
MOST_PRICES = 60  # that are tried; one limit takes about ten
DEAREST_PRICE = 100  # times the range of the totals
SURE_ERRORS = 2  # standard errors, by which a sampled count must keep within its limit

# Exact solving
EXACT_TOLERANCE = 1e-4  # of the precision, that all the pruning together may lose
PRUNING_CELLS, PROGRAM_CELLS = 2**20, 2**13  # tested at a time: by pairs, and in one linear program
MOST_CROSS_SUM_CELLS = 2**25  # 256 MB
POLISHING, FEW_VECTORS = 30, 50  # iterations in all, up to which so few vectors go on past the precision
