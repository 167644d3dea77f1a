"""The options' names and defaults. Imports nothing heavy, so that `--help` is quick."""

from typing import Literal, TypeAlias, get_args

LinearMethod: TypeAlias = Literal[
    "optimized", "newise", "deepcert", "verinet", "robustverifier", "ibp"
]
Method: TypeAlias = Literal[LinearMethod, "quadratic"]
Norm: TypeAlias = Literal["inf", "2", "1"]
Precision: TypeAlias = Literal["float32", "float64"]
Arithmetic: TypeAlias = Literal["real", "float32"]
Device: TypeAlias = Literal["auto", "cpu", "cuda"]

METHODS: tuple[Method, ...] = get_args(Method)
LINEAR_METHODS: tuple[LinearMethod, ...] = get_args(LinearMethod)
NORMS: tuple[Norm, ...] = get_args(Norm)
PRECISIONS: tuple[Precision, ...] = get_args(Precision)
ARITHMETICS: tuple[Arithmetic, ...] = get_args(Arithmetic)
DEVICES: tuple[Device, ...] = get_args(Device)
LIGHTING = ("brightness", "contrast")

NEAREST_METHODS: dict[str, Method] = {
    "crown": "verinet",
    "deeppoly": "verinet",
    "alphacrown": "optimized",
    "αcrown": "optimized",
}
"""For the names that other verifiers use."""

DEFAULT_METHOD: Method = "optimized"
DEFAULT_EFFORT = 2

# Neuron coverage
PRESETS = ("standard", "covtesting")
CRITERIA = ("nc", "kmnc", "nbc", "snac", "tknc", "tknp", "lsc", "dsc")
PROFILED_CRITERIA = ("kmnc", "nbc", "snac", "lsc", "dsc")

NC_THRESHOLDS = (0.1, 0.3, 0.5, 0.7, 0.9)
SECTIONS = 10
TOP_K = 2
BUCKETS = 1000
SURPRISE_UPPER = {"lsc": 2000.0, "dsc": 5.0}
MAX_TRACES = 20_000
