"""`check`: the checker's own function, shielded from the caller's floating-point mode."""

from newise import checker
from newise.arithmetic import standard_arithmetic

check = standard_arithmetic(checker.check)
