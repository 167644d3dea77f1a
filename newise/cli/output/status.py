"""Exit statuses other than 0, which means that there is an answer."""

GATE_FAILED = NOT_PROVED = 1
BAD_INPUT = 2
INTERNAL_FAILURE = 3
INTERRUPTED = 130
