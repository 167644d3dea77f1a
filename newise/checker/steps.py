"""Follows the steps of one case's proof. Whatever their numbers are, each only finds true facts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .basics import TINY, Floats, Indices, RejectedError, expect, finite_or_nothing
from .claims import Case
from .domain import Domain
from .network import Network, Neurons
from .quadratic import least_with_forms, proved_forms

Step: TypeAlias = tuple[str, list[NDArray[Any]]]

STEPS = {
    "end": "",
    "split": "i0 i0 d0",
    "pick": "i0",
    "clip": "",
    "lines": "i0 f2 i2",
    "rows": "i0 i1 i1 f2 c2 f2 f2",
    "cuts": "i0 i1 i1 f2 c2 f2 f2",
    "forms": "i0 f1 f2 f2",
    "quadratic": "i0 i1 f2 f2 f2 i0",
}
"""The kind and the number of axes of each step's arrays. Steps are numbered from 1."""

MOST_ROWS, MOST_CUTS, MOST_PIECES, MOST_WAITING, MOST_STEPS = 256, 32, 256, 2**26, 2**21


def follow(network: Network, case: Case, steps: Iterable[Step]) -> None:
    """Raises RejectedError unless the steps close every part of the case."""
    proof = _Proof(network, case)
    with np.errstate(all="ignore"):
        for count, (name, arrays) in enumerate(steps):
            expect(count < MOST_STEPS, f"a case has more than {MOST_STEPS:,} steps")
            expect(proof.domains, "steps follow the end of the proof")
            # A closed domain needs no more work, but its parts must still be counted.
            if name in ("end", "split", "pick") or not proof.domains[-1].is_closed:
                getattr(proof, name)(
                    *(a.astype(int if a.dtype.kind == "i" else float) for a in arrays)
                )
            expect(len(proof.domains) * network.count <= MOST_WAITING, "splits nest too deeply")
    if proof.domains:
        raise RejectedError("its steps leave out a part of the region")


class _Proof:
    """Steps work on the last of the `domains`, which together hold every violation."""

    def __init__(self, network: Network, case: Case) -> None:
        self._network, self._case, self.domains = network, case, [Domain(network, case)]
        self._slopes = np.zeros((2, network.count))
        self._leaders = np.zeros((2, network.count), np.int64)
        for layer in network.neurons:
            self._leaders[:, layer.values] = layer.windows[:, 0]
        self._neurons = np.r_[(*(layer.values for layer in network.neurons), slice(0))]

    def end(self) -> None:
        domain = self.domains[-1]
        domain.refresh(self._network.count)
        wanted = sorted({at for clause in domain.clauses for at in self._case.clauses[clause]})
        for start in range(0, 0 if domain.is_closed else len(wanted), MOST_ROWS):
            chosen = np.array(wanted[start : start + MOST_ROWS])
            rows, constants = self._seeds(-1, chosen)
            ends = np.where(
                rows > 0, domain.lower[: len(rows), None], domain.upper[: len(rows), None]
            )
            self._learn(-1, chosen, constants + np.where(rows == 0, 0, rows * ends).sum(axis=0))
        if not self.domains.pop().is_closed:
            raise RejectedError("its bounds do not rule out every violation")

    def split(self, layer: int, element: int, at: float) -> None:
        """The half below comes first. Layer −1 is the input."""
        operand = self._network.input_tensor.ravel() if layer == -1 else self._layer(layer).operand
        value, above = _chosen(operand, np.array([element])), self.domains[-1]
        self.domains.append(above.copy())
        above.narrow(value, at, np.inf)
        self.domains[-1].narrow(value, -np.inf, at)

    def pick(self, clause: int) -> None:
        """One clause comes first, and then the others."""
        rest, first = self.domains[-1], self.domains[-1].copy()
        first.clauses, rest.clauses = rest.clauses & {int(clause)}, rest.clauses - {int(clause)}
        self.domains.append(first)

    def clip(self) -> None:
        self.domains[-1].clip()

    def lines(self, layer: int, slopes: Floats, leaders: Indices) -> None:
        """The slopes for a coefficient above zero and for one below it; for a pool, of what."""
        neurons = self._layer(layer)
        expect(slopes.shape == (2, len(neurons.windows)), "slopes do not fit their layer")
        self._slopes[:, neurons.values] = slopes
        if neurons.curve is None:
            expect(leaders.shape == slopes.shape, "leaders do not fit their layer")
            values = _chosen(neurons.operand, leaders)
            inside = (values[..., np.newaxis] == neurons.windows).any(axis=2)
            expect(inside.all(), "a leader is outside its window")
            self._leaders[:, neurons.values] = values

    def rows(
        self,
        layer: int,
        chosen: Indices,
        neurons: Indices,
        scales: Floats,
        codes: Floats,
        shifts: Floats,
        multiples: Floats,
    ) -> tuple[Floats, Floats]:
        """Gives each row as it reached the input: its weights, and its constant."""
        domain, inputs, count = self.domains[-1], self._network.inputs, len(chosen)
        fits = scales.shape == (2, len(neurons)) and codes.shape == (len(neurons), count)
        fits &= shifts.shape in (codes.shape, (0, count)) and multiples.shape[1] == count
        expect(fits, "the numbers of some rows do not fit each other")
        place = np.full(self._network.count, -1)
        place[_chosen(self._neurons, neurons)] = np.arange(len(neurons))
        own_slopes = scales[0, :, np.newaxis] + scales[1, :, np.newaxis] * codes

        def relax(layer: Neurons, a: Floats) -> Iterator[tuple[Indices, Floats, Floats]]:
            """Any m is sound, since the cost is the least of a·h − m·z."""
            live = np.flatnonzero(a.any(axis=1) | ((place[layer.values] >= 0) & bool(len(shifts))))
            a, values = a[live], layer.values.start + live
            m = a * np.where(a >= 0, *self._slopes[:, values, np.newaxis])
            own = place[values] >= 0
            m[own] = a[own] * own_slopes[place[values[own]]]
            m[own] += shifts[place[values[own]]] if len(shifts) else 0
            sides = layer.sides(live, self._leaders, domain.lower, domain.upper)
            parts: list[Any] = [1] if len(sides) == 1 else [a >= 0, a < 0]
            for (z, curve), part in zip(sides, parts, strict=True):
                ends = domain.lower[z, np.newaxis], domain.upper[z, np.newaxis]
                yield z, m * part, curve.least(a * part, m * part, *ends)

        rows, constants = self._seeds(layer, chosen)
        total, error = domain.substitute(rows, relax)
        # A cut's sum is at most 0 at a violation, so adding a multiple of it only lowers a row.
        weights, shifted = domain.cuts[0][:, : len(multiples)], domain.cuts[1][: len(multiples)]
        multiples = np.maximum(multiples[: len(shifted)], 0)
        sizes = (domain.size[inputs] @ abs(weights) + abs(shifted)) @ multiples
        total += constants + shifted @ multiples - error - self._network.rounding * sizes
        reached = rows[inputs] + weights @ multiples
        self._learn(layer, chosen, total + domain.least(reached))
        return reached, total

    def cuts(self, layer: int, chosen: Indices, *rest: Any) -> None:
        """As `rows`. A condition that every violation meets has a sum of at most 0."""
        expect(layer == -1 and len(chosen) <= MOST_CUTS, "cuts must be of a few conditions")
        domain, (weights, constants) = self.domains[-1], self.rows(layer, chosen, *rest)
        known = [all(at in self._case.clauses[c] for c in domain.clauses) for at in chosen.tolist()]
        kept = known & np.isfinite(constants) & np.isfinite(weights).all(axis=0)
        domain.cuts = np.where(kept, weights, 0), np.where(kept, constants, 0)

    def forms(self, depth: int, *numbers: Floats) -> None:
        expect(0 <= depth <= len(self._network.neurons), "there is no such layer")
        self.domains[-1].forms = proved_forms(self.domains[-1], depth, self._leaders, *numbers)

    def quadratic(
        self, layer: int, chosen: Indices, anchors: Floats, m: Floats, scales: Floats, pieces: int
    ) -> None:
        domain, forms = self.domains[-1], self.domains[-1].forms
        expect(forms is not None and 0 < pieces <= MOST_PIECES, "rows lack forms or pieces")
        heights = len(forms.free), len(forms.free) - len(self._case.lower), len(forms.allowances)
        fits = [each.shape for each in (anchors, m, scales)] == [(n, len(chosen)) for n in heights]
        expect(fits, "the numbers of some rows do not fit their forms")
        domain.refresh(forms.free[-1])
        rows, constants = self._seeds(layer, chosen)
        least = least_with_forms(domain, rows, anchors, m, scales, int(pieces))
        self._learn(layer, chosen, constants + least)

    def _layer(self, layer: int) -> Neurons:
        expect(0 <= layer < len(self._network.neurons), "there is no such layer")
        return self._network.neurons[layer]

    def _seeds(self, layer: int, chosen: Indices) -> tuple[Floats, Floats]:
        """Sums of values, and constants that are lowered to pay for rounding them.

        Row 2e of a layer is element e of its operand, and row 2e + 1 the negative of that. Row c of
        layer −1 is condition c's sum less its bound.
        """
        network, domain, count = self._network, self.domains[-1], len(chosen)
        expect(0 < count <= MOST_ROWS, f"a step must have from 1 to {MOST_ROWS} rows")
        if layer != -1:
            values = _chosen(self._layer(layer).operand, chosen // 2)
            rows = np.zeros((domain.refresh(values.max()), count))
            rows[values, np.arange(count)] = 1 - 2 * (chosen % 2)
            return rows, np.zeros(count)
        rows, (constants, sizes) = (
            np.zeros((domain.refresh(network.count), count)),
            np.zeros((2, count)),
        )
        for row, at in enumerate(_chosen(np.arange(len(self._case.conditions)), chosen)):
            terms, bound = self._case.conditions[at]
            constants[row], sizes[row] = -bound, abs(bound)
            for (letter, index), weight in terms:
                value = network.outputs[index] if letter == "Y" else 1 + index
                rows[value, row] += float(weight)
                sizes[row] += (abs(float(weight)) + TINY) * domain.size[value]
        return rows, constants - 2 * network.rounding * sizes - TINY

    def _learn(self, layer: int, chosen: Indices, least: Floats) -> None:
        domain, least = self.domains[-1], finite_or_nothing(least)
        if layer == -1:
            never = set(chosen[least > 0].tolist())
            domain.clauses = {c for c in domain.clauses if never.isdisjoint(self._case.clauses[c])}
        else:
            is_upper, values = chosen % 2 == 1, self._layer(layer).operand[chosen // 2]
            domain.narrow(
                values, np.where(is_upper, -np.inf, least), np.where(is_upper, -least, np.inf)
            )


def _chosen(items: Indices, places: Indices) -> Indices:
    expect(((places >= 0) & (places < len(items))).all(), "an index is out of range")
    return items[places]
