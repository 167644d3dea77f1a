"""Restates a truth as a formula, with an `and` or an `or` for each max, min, abs and argmax."""

from __future__ import annotations

import math
from collections.abc import Callable

from newise.errors import InputError
from newise.properties.formulas import Formula, Polynomial, all_of, any_of, compare, factors_of
from newise.properties.symbols import (
    Comparison,
    Largest,
    Symbol,
    Truth,
    difference,
    substituted,
    symbols_in,
)

MOST_PIECES = 100_000


class Pieces:
    """`placed` rewrites a polynomial without a `Largest` in the property's inputs and outputs."""

    def __init__(self, placed: Callable[[Polynomial], Polynomial]) -> None:
        self._placed = placed
        self._count = 0
        self._leads: dict[tuple[Largest, int, bool], Formula] = {}

    def formula(self, truth: Truth) -> Formula:
        if isinstance(truth, Comparison):
            return self.compared(truth.relation, truth.excess)
        return (all_of if truth.needs_all else any_of)(map(self.formula, truth.parts))

    def compared(self, relation: str, excess: Polynomial) -> Formula:
        """That `excess` stands in this relation to 0."""
        maxima = {s: s.meaning for s in symbols_in(excess) if isinstance(s.meaning, Largest)}
        if not maxima:
            return compare(relation, self._placed(excess), {})
        self._check_room(math.prod(len(each.options) for each in maxima.values()))
        # The excess rises or falls steadily with a maximum that is not part of a product.
        multiplied = {
            each for key in excess if len(factors_of(key)) > 1 for each in factors_of(key)
        }
        steady = [s for s, each in maxima.items() if not (each.is_position or s in multiplied)]
        if len(steady) < len(maxima):
            symbol = next(each for each in maxima if each not in steady)
            return self._by_winner(relation, excess, symbol, maxima[symbol])
        if relation == "=":
            return all_of(self.compared(each, excess) for each in ("<=", ">="))
        if relation == "distinct":
            return any_of(self.compared(each, excess) for each in ("<", ">"))

        def needs_all(symbol: Symbol) -> bool:  # max(a, b) ≤ c needs both, and ≥ c either.
            return (excess[symbol] > 0) == ("<" in relation)

        symbol = min(steady, key=needs_all)  # With `or` outermost, nothing is multiplied out later.
        pieces = self._pieces(relation, excess, symbol, maxima[symbol])
        return all_of(pieces) if needs_all(symbol) else any_of(pieces)

    def _pieces(
        self, relation: str, excess: Polynomial, symbol: Symbol, meaning: Largest
    ) -> list[Formula]:
        """The comparison if each option in turn wins."""
        values = map(meaning.value, range(len(meaning.options)))
        return [self._counted(relation, substituted(excess, {symbol: each})) for each in values]

    def _by_winner(
        self, relation: str, excess: Polynomial, symbol: Symbol, meaning: Largest
    ) -> Formula:
        pieces = self._pieces(relation, excess, symbol, meaning)
        doubtful = [at for at, piece in enumerate(pieces) if piece != all_of([])]
        if not doubtful:
            return all_of([])
        if len(doubtful) == 1:  # So argmax ≠ i costs k comparisons, and not k².
            return any_of([self._wins(meaning, doubtful[0], False), pieces[doubtful[0]]])
        possible = [at for at, piece in enumerate(pieces) if piece != any_of([])]
        self._check_room(
            sum(len(pieces) for at in possible if (meaning, at, True) not in self._leads)
        )
        return any_of(all_of([self._wins(meaning, at, True), pieces[at]]) for at in possible)

    def _wins(self, meaning: Largest, at: int, holds: bool) -> Formula:
        """That this option is the first of the largest, or unless `holds` that it is not."""
        if (meaning, at, holds) not in self._leads:
            before, after = (">", ">=") if holds else ("<=", "<")
            leads = [
                self._counted(
                    before if other < at else after, difference(meaning.options[at], each)
                )
                for other, each in enumerate(meaning.options)
                if other != at
            ]
            self._leads[meaning, at, holds] = all_of(leads) if holds else any_of(leads)
        return self._leads[meaning, at, holds]

    def _counted(self, relation: str, excess: Polynomial) -> Formula:
        self._check_room(1)
        self._count += 1
        return self.compared(relation, excess)

    def _check_room(self, more: int) -> None:
        if self._count + more > MOST_PIECES:
            raise InputError(
                f"spelling out abs, max, min and argmax needs more than the limit of "
                f"{MOST_PIECES:,} comparisons; a sum of n absolute values needs 2**n"
            )
