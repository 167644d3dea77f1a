"""The flags that say how each input may change."""

from __future__ import annotations

import math
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Any

from newise.cli.flags.computation import add_normalization
from newise.cli.flags.numbers import parse_exact, parse_upward
from newise.cli.flags.tables import show_reading
from newise.decimals import DOWN, UP, to_double
from newise.errors import InputError
from newise.options import LIGHTING, NORMS

_ROUNDING: dict[str, Callable[[Fraction], float]] = {
    "per_feature": float,  # Proofs cover every number that rounds to it.
    "within": float,
    "clip_lower": lambda exact: to_double(exact, DOWN),
    "clip_upper": lambda exact: to_double(exact, UP),
}
_OUTWARD = {"clip_lower": -math.inf, "clip_upper": math.inf}


class StoreOutward(Action):
    """Stores the smallest range of doubles that holds an exact range."""

    def __call__(
        self, parser: ArgumentParser, namespace: Namespace, values: Any, option: str | None = None
    ) -> None:
        low, high = values
        setattr(namespace, self.dest, (to_double(low, DOWN), to_double(high, UP)))


class StoreValuesOrFile(Action):
    """Stores a list of doubles, or the name of a file."""

    def __call__(
        self, parser: ArgumentParser, namespace: Namespace, values: Any, option: str | None = None
    ) -> None:
        stored: str | list[float]
        try:
            stored = [self._number(word) for word in values]
        except ArgumentTypeError as error:
            stored, *others = values
            if others:
                parser.error(f"argument {option}: {error}; give numbers, or one file")
        setattr(namespace, self.dest, stored)

    def _number(self, word: str) -> float:
        if word.lower() in ("inf", "-inf"):
            return float(word)
        return _ROUNDING[self.dest](parse_exact(word))


def add_region_options(parser: ArgumentParser, eps_help: str) -> None:
    region = parser.add_argument_group("region around each input")
    region.add_argument(
        "--eps", type=parse_upward, metavar="E", help=f"{eps_help}, such as 0.03 or 8/255"
    )
    region.add_argument("--norm", choices=NORMS, default="inf", help="default: %(default)s")
    region.add_argument(
        "--clip",
        type=parse_exact,
        action=StoreOutward,
        nargs=2,
        metavar=("LO", "HI"),
        help="inputs stay in this range (default: no clipping)",
    )
    for flag, metavar, effect in (
        ("--clip-lower", "V", "lower limits"),
        ("--clip-upper", "V", "upper limits"),
        ("--per-feature", "W", "a feature moves by W times the radius"),
    ):
        region.add_argument(
            flag,
            action=StoreValuesOrFile,
            nargs="+",
            metavar=metavar,
            help=f"{effect}: a value for each feature or channel, or a file of them",
        )
    region.add_argument(
        "--directions", metavar="FILE", help="move only along these: x + t1 d1 + t2 d2 + ..."
    )
    region.add_argument(
        "--perturb",
        type=str.lower,
        nargs="+",
        action="extend",
        metavar="KIND",
        help=f"{' and '.join(LIGHTING)}, which give x + t and (1 + t) x; or patch:HxW",
    )
    add_normalization(region, "after the perturbation")


def has_patch(arguments: Namespace) -> bool:
    return any("patch" in name for name in arguments.perturb or ())


def region_keywords(arguments: Namespace) -> dict[str, Any]:
    """The region as the API takes it. This reads the files that the flags name."""
    from newise.engine.perturbation import ARRAY_KEYWORDS

    names = ("eps", "norm", "clip", "mean", "std", "perturb")
    keywords = {name: getattr(arguments, name) for name in names}
    keywords |= {name: values_of(arguments, name) for name in ARRAY_KEYWORDS}
    return keywords | {"model_layout": arguments.model_layout if has_patch(arguments) else None}


def values_of(arguments: Namespace, name: str) -> Any:
    """Those that a flag lists, or those in the file that it names."""
    import numpy as np

    from newise.formats.inputs.values import read_values

    if not isinstance(given := getattr(arguments, name), str):
        return given
    try:
        values, reading = read_values(given)
    except InputError as error:
        is_mistyped = given[:1].isdigit() and not Path(given).exists()
        advice = "; give numbers separated by spaces, or one file" * is_mistyped
        raise InputError(f"--{name.replace('_', '-')}: {error}{advice}") from None
    if reading is not None:
        show_reading(arguments, reading)
        if name in _OUTWARD:  # A decimal was read to the nearest double, which may be inside it.
            exact = [Fraction(repr(value)) == value for value in values.ravel().tolist()]
            outward = np.nextafter(values, _OUTWARD[name])
            values = np.where(np.reshape(exact, values.shape), values, outward)
    return values
