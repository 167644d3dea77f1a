"""A region in words, for the sentence that says what was proved."""

from __future__ import annotations

from argparse import Namespace

from newise.cli.output.text import NORM_NAMES
from newise.decimals import DOWN, UP, Direction, to_text
from newise.engine.perturbation import perturbations_named

_TYPED_DIGITS = 15
"""A decimal of up to this many digits survives being rounded to a double and back."""
_MOST_SHOWN = 12


def extent(options: Namespace, radius: str, subject: str = "the input") -> str:
    """Finishes "the claim holds ..."."""
    if patch := perturbations_named(options.perturb)[1]:
        return "for any values in any one {}x{} patch of {}".format(*patch, subject)
    if (formula := _formula(options)) is None:
        return f"at every point within {radius} of {subject}"
    return f"at every point {formula} with t within {radius} of 0, where x is {subject}"


def radius_name(options: Namespace) -> str:
    """What a radius measures, in a few words."""
    formula, norm = _formula(options), f"{NORM_NAMES[options.norm]} norm"
    return f"distance ε ({norm})" if formula is None else f"size of t in {formula} ({norm})"


def _formula(options: Namespace) -> str | None:
    lighting = perturbations_named(options.perturb)[0]
    terms = [{"brightness": "{}", "contrast": "{} x"}[name] for name in lighting]
    terms += ["D {}"] * (options.directions is not None)
    names = ["t"] if len(terms) < 2 else ["t1", "t2", "t3"]
    change = " + ".join(term.format(name) for term, name in zip(terms, names, strict=False))
    if options.per_feature is not None:
        change = f"W ({change})" if terms[1:] else f"W {change or 't'}"
    return f"x + {change}" if change else None


def conditions(options: Namespace) -> str:
    """The terms on which a proof holds: norm, units, clipping, normalisation and method."""
    lighting, patch = perturbations_named(options.perturb)
    terms = [" and ".join(lighting)] * bool(lighting)
    if options.per_feature is not None:
        terms.append(f"weights W {values_text(options.per_feature)}")
    if options.directions is not None:
        terms.append(f"directions D from {options.directions}")
    terms.append("all channels" if patch else f"{NORM_NAMES[options.norm]} norm")
    scaled = "" if options.scale in (None, 1) else f" divided by {options.scale:.15g}"
    terms.append(f"in the input file's units{scaled}")
    terms.append(_clipping(options, after=bool(lighting) or options.directions is not None))
    constants = [
        f"{name} {' '.join(map(str, values))}"
        for name, values in (("mean", options.mean), ("std", options.std))
        if values is not None
    ]
    terms.append(
        f"then normalised by {' and '.join(constants)}" if constants else "no normalisation"
    )
    return (
        f"{', '.join(terms)}; method {' or '.join(options.method)}, precision {options.precision}"
    )


def _clipping(options: Namespace, after: bool) -> str:
    limits = []
    if options.clip is not None:
        low, high = options.clip
        limits.append(f"[{values_text([low], UP)}, {values_text([high], DOWN)}]")
    if options.clip_lower is not None:
        limits.append(f"lower limits {values_text(options.clip_lower, UP)}")
    if options.clip_upper is not None:
        limits.append(f"upper limits {values_text(options.clip_upper, DOWN)}")
    if not limits:
        return "no clipping"
    return f"clipped to {' and '.join(limits)}" + " after the change" * after


def values_text(values: str | list[float], inward: Direction | None = None) -> str:
    """As they were typed, or the name of their file."""
    if isinstance(values, str):
        return f"from {values}"
    words = [
        repr(value).removesuffix(".0") if inward is None else to_text(value, inward, _TYPED_DIGITS)
        for value in values[:_MOST_SHOWN]
    ]
    return " ".join(words) + " ..." * (len(values) > _MOST_SHOWN)
