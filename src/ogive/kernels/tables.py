"""The layouts of the int64 tables that kernels fill and plans read."""

# Counts and moments have a column for each slice; a table of counts is the first three rows.
# `cpu/sums.py` explains the rest.
COUNT, NANS, MASKED, LEAST, GREATEST, PIVOT, OFFSET, M2 = range(8)
COUNTS, MOMENTS = 3, 8
CENTRAL_MOMENTS = COUNTS + 6
"""The rows of the table that `cpu/central_moments.py` describes."""
WEIGHT, HEAVY, M3, M4 = range(MOMENTS, MOMENTS + 4)
WEIGHTED_MOMENTS, WEIGHTED_HIGHER_MOMENTS = M3, M4 + 1
"""The rows of the table that `cpu/weighted_sums.py` describes, without and with M3 and M4."""

# The other tables have a row for each slice, bracket or interval. Most begin with a closed range
# of keys; one that was seen in the data is empty while LOW > HIGH.
LOW, HIGH = range(2)

# How many keys lie below a bracket, on its lower bound, inside it and on its upper bound.
BELOW, ON_LOW, INSIDE, ON_HIGH = range(4)

# A window maps a slice's keys to bins, in order: clamp to LOW..HIGH, close the range -GAP..GAP
# (the many tiny floats that data never uses), subtract BASE, and drop SHIFT bits. The two keys from
# TIE on are counted apart, because half of the data may be zeros.
GAP, BASE, SHIFT, TIE = range(2, 6)
UNDER_TIE, SEEN = 2, 3
"""A row of `seen` has the range of a slice's keys, and how many lay below its tied keys."""
SPARE = 16
"""The bins after a slice's own. The first of them counts the key TIE, and the last the next key."""

# An interval counts its keys, less LOW and DROP bits, in the bins from FIRST_BIN on. It also keeps
# them if it COLLECTS.
DROP, FIRST_BIN, COLLECTS = range(2, 5)
INTERVAL = 5
FEW = 16
"""An interval of so few keys always collects them."""
RECORD = 32
"""The keys that an interval collects wait until there are so many, and go to a page together."""

# A histogram's row is the range of finite keys seen, and then its bins.
HISTOGRAM_START, HISTOGRAM_BINS = 2, 256

# Flags for slices that are too many to keep counts for: some slice had a NaN, or was empty.
MET_NAN, MET_EMPTY = 1, 2
