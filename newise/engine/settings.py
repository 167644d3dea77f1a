"""The keywords that every query shares, and the engine that they ask for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from fractions import Fraction
from typing import Any, TypedDict, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from newise.engine import Engine, checks
from newise.engine.perturbation import Perturbation
from newise.errors import InputError
from newise.graph.execution import executed
from newise.graph.network import Network
from newise.graph.normalization import normalized
from newise.options import (
    ARITHMETICS,
    DEFAULT_EFFORT,
    DEFAULT_METHOD,
    DEVICES,
    PRECISIONS,
    Device,
    Method,
    Norm,
    Precision,
)


class EvaluationOptions(TypedDict, total=False):
    """Keywords of every function that runs a network. They mean what the flags mean."""

    mean: checks.Reals | None
    std: checks.Reals | None
    precision: str
    threads: int | None


class Options(EvaluationOptions, total=False):
    """Keywords of `certify`, `bounds` and their relatives."""

    method: str | Sequence[str]
    effort: int
    norm: str | float
    clip: Sequence[float] | None
    clip_lower: checks.Reals | None
    clip_upper: checks.Reals | None
    per_feature: checks.Reals | None
    directions: checks.Reals | None
    perturb: str | Sequence[str] | None
    model_layout: str | None
    device: str
    max_memory: int | str | None


def check_keywords(options: Mapping[str, object], kind: type) -> None:
    """What Python does for named arguments, for those that a TypedDict lists."""
    if unknown := sorted(options.keys() - kind.__annotations__.keys()):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")


def evaluation_options(options: EvaluationOptions) -> dict[str, Any]:
    """Only the keywords that every function shares."""
    shared = EvaluationOptions.__annotations__
    return {name: value for name, value in options.items() if name in shared}


@dataclass(frozen=True)
class Computation:
    """The checked options that say how an engine works, whichever network it is given."""

    precision: Precision
    threads: int
    max_memory: int | None
    effort: int
    device: Device

    @staticmethod
    def of(options: Options) -> Computation:
        return Computation(
            checks.choice("precision", options.get("precision", "float32"), PRECISIONS),
            checks.thread_count(options.get("threads")),
            checks.memory_limit(options.get("max_memory")),
            checks.whole_number("effort", options.get("effort", DEFAULT_EFFORT), 0, 1000),
            checks.choice("device", options.get("device", "auto"), DEVICES),
        )

    def engine(self, network: Network) -> Engine:
        return Engine(network, **asdict(self))


@dataclass(frozen=True)
class Settings:
    """Checked options."""

    engine: Engine
    methods: tuple[Method, ...]
    norm: Norm
    clip: tuple[float, float] | None
    mean: tuple[float, ...] | None
    std: tuple[float, ...] | None
    computation: Computation
    perturbation: Perturbation

    @property
    def precision(self) -> Precision:
        return self.computation.precision

    @property
    def method(self) -> Method:
        """For a query whose answer has no room for several methods."""
        if len(self.methods) > 1:
            raise InputError("bounds take one method at a time")
        return self.methods[0]

    @staticmethod
    def of(network: Network, inputs: NDArray[Any], options: Options) -> Settings:
        check_keywords(options, Options)
        methods = checks.method_names(options.get("method", DEFAULT_METHOD))
        norm = checks.norm_named(options.get("norm", "inf"))
        computation = Computation.of(options)
        clip = checks.clip_range(options.get("clip"), inputs)
        perturbation = Perturbation.of(network.input_shape, inputs, norm, clip, options)
        mean, std = (
            None if values is None else checks.exact_values(name, values)
            for name, values in (("mean", options.get("mean")), ("std", options.get("std")))
        )
        if mean is not None or std is not None:
            network = normalized(
                network, (0.0,) if mean is None else mean, (1.0,) if std is None else std
            )
        engine = computation.engine(network)
        return Settings(
            engine, methods, norm, clip, _nearest(mean), _nearest(std), computation, perturbation
        )

    @staticmethod
    def for_evaluation(network: Network, options: EvaluationOptions) -> Settings:
        """Values and gradients at points are computed on the CPU."""
        return Settings.of(
            network, np.empty(0), cast(Options, {**evaluation_options(options), "device": "cpu"})
        )


def _nearest(values: Sequence[Fraction] | None) -> tuple[float, ...] | None:
    return None if values is None else tuple(map(float, values))


def check_network(network: object) -> None:
    if not isinstance(network, Network):
        raise TypeError(f"expected a network from newise.load, not {type(network).__name__}")


def in_arithmetic(network: Network, arithmetic: str) -> Network:
    check_network(network)
    return executed(network, checks.choice("arithmetic", arithmetic, ARITHMETICS))


def input_rows(network: Network, inputs: ArrayLike, name: str = "the input") -> NDArray[Any]:
    check_network(network)
    return checks.batch(name, inputs, network.input_shape)
