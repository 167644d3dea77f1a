"""One run of `certify` over a data set, which is read a block at a time."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import ArrayLike, NDArray

from newise.engine import checks
from newise.graph.network import Indices, Network
from newise.graph.threshold import exact_threshold
from newise.proofs.certify import iter_certify
from newise.results import Result

if TYPE_CHECKING:
    from newise.formats.inputs import Inputs

_BLOCK_ELEMENTS = 2**19
_LEAST_BLOCK = 64  # inputs, so that large images still keep every thread busy


class Block(NamedTuple):
    """Consecutive inputs, with all that another machine needs to know about them."""

    start: int
    values: NDArray[Any]
    labels: Indices | None
    names: list[str] | None

    def certify(self, network: Network, keywords: Mapping[str, Any]) -> Iterator[Result]:
        results = iter_certify(
            network, self.values, labels=self.labels, first_index=self.start, **keywords
        )
        if (names := self.names) is None:
            return results
        return (replace(each, name=names[each.index - self.start]) for each in results)


@dataclass(frozen=True, eq=False)
class Run:
    network: Network
    inputs: Inputs
    labels: Indices | None
    keywords: Mapping[str, Any]
    """Those of `certify`, each with one value for the whole data set."""

    @staticmethod
    def checked(network: Network, inputs: Inputs, labels: ArrayLike | None, **keywords: Any) -> Run:
        """Reads every input once, since mending a bad one later would forfeit the stored work."""
        if keywords.get("within") is None:
            keywords["threshold"] = exact_threshold(network, keywords.get("threshold"))
        if labels is not None:
            labels = checks.classes("a label", labels, len(inputs), max(network.output_size, 2))
        run = Run(network, inputs, labels, keywords)
        for block in run._blocks(0):
            # This checks at once and proves nothing until asked. Only workers may have a GPU.
            block.certify(network, {**keywords, "device": "cpu"})
        return run

    @property
    def methods(self) -> tuple[str, ...]:
        return checks.method_names(self.keywords["method"])

    @property
    def largest_block(self) -> int:
        return max(_LEAST_BLOCK, _BLOCK_ELEMENTS // self.network.nodes[0].size)

    def block(self, start: int, size: int) -> Block:
        stop, names = min(start + size, len(self.inputs)), self.inputs.names
        return Block(
            start,
            self.inputs.read(start, stop),
            None if self.labels is None else self.labels[start:stop],
            None if names is None else list(names[start:stop]),
        )

    def results(self, start: int = 0) -> Generator[Result, None, None]:
        """The results from input `start` on, found on this machine."""
        for block in self._blocks(start):
            yield from block.certify(self.network, self.keywords)

    def _blocks(self, start: int) -> Iterator[Block]:
        for first in range(start, len(self.inputs), self.largest_block):
            yield self.block(first, self.largest_block)
