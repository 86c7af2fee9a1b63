"""The alpha budget: the chance, at most, that each check blocks an unchanged agent. The shares add to 5%."""

FLIPS = 0.014
ROW_FLIPS = 0.001
COMPROMISES = 0.005
CANDIDATE_ERRORS = 0.001
LATER_SUSPECTS = 0.005  # of any kind, first seen after the opening round

BROAD_LOSS = 0.005
BROAD_COMPROMISE = 0.001
BROAD_ERRORS = 0.001

ADDED_TESTS = 0.001
COVERAGE = 0.0005
HIDDEN_USAGE = 0.001  # half of it is for the soak

JUDGE_SCORE = 0.002
LATENCY = 0.001
COST = 0.001
BEHAVIOUR = 0.005

SOAK_LATENCY = 0.001
SOAK_COST = 0.0015
SOAK_TIMEOUTS = 0.001
SOAK_ERRORS = 0.001
SOAK_ASSERTIONS = 0.001
