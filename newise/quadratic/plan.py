"""How much of the quadratic method fits a network, an effort and a memory limit."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from newise.engine import Engine
from newise.engine.budget import OutOfTimeError
from newise.graph.network import Network
from newise.quadratic.layers import Layers, layers_of
from newise.quadratic.team import working

_USUAL_MEMORY = 2**31
_BYTES_FOR_A_WEIGHT = 96  # its value, its size and their copies, with indices
_BYTES_FOR_A_VALUE = 8192  # its band and the making of it
_MOST_PRODUCTS = 2e10  # in one factorisation: a second or two
_MOST_ROW_VALUES = 5e6  # rows × values of a layer's ranges: a few seconds

ROWS_A_JOB = 64
OWN_ROWS_A_JOB = 4
FEW_NEURONS = 400  # With no more, a job of twice as many rows is still short.
QUICK_SEARCH = 32, 8
"""The steps and rank of an own search for a hidden neuron."""

_layers: WeakKeyDictionary[Network, dict[int, Layers | None]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Plan:
    """Threads only share the work out, so results depend on the effort and the memory alone."""

    layers: Layers
    effort: int
    threads: int
    memory: int
    journal: list[Any] | None = None

    @staticmethod
    def of(engine: Engine) -> Plan | None:
        """None where the network has no neurons, or its matrices do not fit the memory or time."""
        network, memory = engine.network, (engine.max_memory or _USUAL_MEMORY) // 2
        known = _layers.setdefault(network, {})
        if memory not in known:
            room = memory - _BYTES_FOR_A_VALUE * sum(node.size for node in network.nodes) // 2
            weights = room // _BYTES_FOR_A_WEIGHT
            with suppress(OutOfTimeError), working(engine.budget):
                known[memory] = layers_of(network, weights) if room > 0 else None
        layers = known.get(memory)
        if layers is None or not layers.hidden:
            return None
        return Plan(layers, engine.effort, engine.threads, memory, engine.journal)

    @property
    def pieces(self) -> int:
        """Of a band."""
        return 32 if self.effort < 6 else 64

    @property
    def can_refine(self) -> bool:
        """Whether own forms could narrow any hidden range."""
        first = self.layers.hidden[0].values
        return len(self.layers.hidden) > 1 and self.factorises(first.stop - first.start, first.stop)

    @property
    def shared_steps(self) -> int:
        return min(8 + 4 * self.effort, 24)

    @property
    def own_search(self) -> tuple[int, int]:
        """Its steps and its rank."""
        return min(40 + 15 * self.effort, 130), min(8 + 2 * self.effort, 24)

    @property
    def own_outputs(self) -> int:
        """The most bounds on outputs that each get a form of their own."""
        return 64 * (self.effort + 1)

    def own_ends(self, neurons_before: int) -> int:
        """How many ends of a layer's ranges get one."""
        return int(max(self.effort - 2, 0) * 32 * (200 / max(neurons_before, 1)) ** 1.5)

    def shares_forms(self, rows: int, values: int) -> bool:
        return rows * values <= _MOST_ROW_VALUES and self.sharing_threads(values) > 0

    def sharing_threads(self, values: int) -> int:
        return min(self.threads, self.memory // (128 * ROWS_A_JOB * values))

    def factorises(self, neurons: int, values: int) -> bool:
        quick = neurons**2 * values <= _MOST_PRODUCTS
        return quick and self.factorising_threads(neurons, values) > 0

    def factorising_threads(self, neurons: int, values: int) -> int:
        return min(self.threads, self.memory // (values * (48 * neurons + 8192)))
