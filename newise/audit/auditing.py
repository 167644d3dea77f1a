"""`newise.fairness`: measures a model on a table, and proves, searches or mitigates if asked."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

import numpy as np

from newise.arithmetic import standard_arithmetic
from newise.audit import individual, metrics, mitigations
from newise.audit import search as searching
from newise.audit.decisions import Decider, Rule
from newise.audit.individual.boxes import Tolerance
from newise.audit.report import Audit
from newise.audit.tables import Table, read_table, table_of
from newise.audit.tables.coding import position
from newise.audit.tables.schema import SchemaLike, listed, schema_of
from newise.audit.tables.unseen import for_reading
from newise.engine.checks import choice, whole_number
from newise.errors import InputError, require
from newise.graph.network import Network
from newise.graph.threshold import Threshold

if TYPE_CHECKING:
    from pandas import DataFrame


@standard_arithmetic
def fairness(
    model: Network | Rule,
    table: DataFrame | str | os.PathLike[str],
    *,
    protected: str | Sequence[str],
    privileged: object,
    label: str | None = None,
    schema: SchemaLike = None,
    favourable: object = None,
    favourable_class: int | None = None,
    threshold: Threshold | None = None,
    certify: bool = False,
    tolerance: Tolerance | None = None,
    search: str | None = None,
    starts: int = 1000,
    local_moves: int = 1000,
    mitigate: str | None = None,
    held_out: float = 0.3,
    resamples: int = 1000,
    seed: int = 0,
    threads: int | None = None,
) -> Audit:
    """Audit a network, or any rule with `decide(points)`, on a DataFrame or a file.

    `privileged` is a value, a category or a rule such as ">=25"; several `protected` names take a
    list of these. A `tolerance` implies `certify`. `mitigate` is fitted to all rows but the share
    `held_out`, on which both audits are made; 0 fits and audits on every row.
    """
    require("pandas", "fairness", "a fairness audit")
    import pandas as pd

    resamples = whole_number("resamples", resamples, 0, 100_000)
    seed = whole_number("seed", seed, 0, 2**32 - 1)
    search = search and choice("search", search, searching.TECHNIQUES)
    certify = certify or tolerance is not None
    keeps_classes = False
    if isinstance(model, mitigations.Mitigated):
        # A new model's class 1 is favourable, but a reject option keeps the original's classes.
        keeps_classes, model = model.network is not model.decider.network, model.decider
    network = model.network if isinstance(model, Decider) else model
    if not isinstance(network, Network) and not hasattr(model, "decide"):
        raise InputError("the model must come from newise.load, or be a rule with decide(points)")
    overridden = threshold is not None or (favourable_class is not None and not keeps_classes)
    if overridden and not isinstance(model, Network):
        raise InputError("a rule has its own threshold and favourable class")
    if not isinstance(table, pd.DataFrame | str | os.PathLike):
        raise InputError(f"the table must be a DataFrame or a path, not {type(table).__name__}")

    schema = schema_of(schema)
    if not isinstance(table, pd.DataFrame):
        table = read_table(table, for_reading(schema, protected), label=label)
    whole = table_of(
        table,
        protected=protected,
        privileged=privileged,
        label=label,
        schema=schema,
        favourable=favourable,
        classes=max(2, network.output_size) if isinstance(network, Network) else 2,
    )
    names = whole.people.names
    if isinstance(network, Network) and network.nodes[0].size != len(names):
        raise InputError(
            f"the model takes {network.nodes[0].size} inputs, but the table gives {len(names)}: "
            f"{listed(names)}; name the label, or drop or order columns in a schema. "
            "A protected column that is dropped there still forms the groups"
        )
    chosen = whole.favourable_class if favourable_class is None else favourable_class
    if isinstance(model, Network):
        model = Decider(model, favourable=chosen, threshold=threshold, threads=threads)
    elif keeps_classes and chosen != (fitted := _decider(model).favourable):
        raise InputError(
            f"the rule was fitted with class {fitted} as favourable, not {chosen}: "
            "give the favourable label and class that it was fitted with"
        )
    amounts = {names[position(n, names, "input")]: each for n, each in (tolerance or {}).items()}
    if len(amounts) < len(tolerance or {}):
        raise InputError("an input has two tolerances")
    if (certify or search) and len(whole.people.protected) and len(whole.people.variants) < 2:
        raise InputError("the protected attribute has one value: give its range in a schema")

    def audited(rule: Rule, part: Table) -> Audit:
        audit = _measured(rule, part, resamples, seed)
        if certify:
            proofs = individual.certify_people(_decider(rule), part.people, amounts)
            audit = replace(audit, certificates=proofs)
        if search:
            effort = {"starts": starts, "local_moves": local_moves, "seed": seed}
            pairs = searching.search(_decider(rule), part.people, search, **effort)
            audit = replace(audit, pairs=pairs)
        return audit

    if mitigate is None:
        return audited(model, whole)
    fitting, testing = _split(whole, held_out, seed)
    mitigate = mitigations.applicable(mitigate, fitting.people)
    before = audited(model, testing)
    mitigated = mitigations.mitigate(mitigate, _decider(model), fitting.people, seed=seed)
    after = audited(mitigated.decider, testing)
    return replace(before, mitigated=mitigated, after=after, fitted_rows=len(fitting.people))


def _decider(rule: Rule) -> Decider:
    if not isinstance(rule, Decider):
        raise InputError("proofs, searches and mitigations need a network, not only a rule")
    return rule


def _measured(rule: Rule, table: Table, resamples: int, seed: int) -> Audit:
    people = table.people
    decisions, flipped = rule.decide(people.features), metrics.discriminatory(rule, people)
    outcomes = decisions, people.labels, people.privileged, flipped
    found = metrics.metrics_of(*outcomes)
    intervals = metrics.intervals_of(*outcomes, resamples=resamples, seed=seed)
    if len(people.variants) < 2:  # There was no other value to try.
        found, intervals["idr"] = replace(found, idr=None), None
    return Audit(
        **asdict(found),
        intervals=intervals,
        people=people,
        index=table.index,
        dropped=table.dropped,
        favourable_class=rule.favourable if isinstance(rule, Decider) else 1,
        decisions=decisions,
        discriminatory=flipped,
    )


def _split(table: Table, held_out: float, seed: int) -> tuple[Table, Table]:
    if held_out == 0:
        return table, table
    count = len(table.people)
    if not (isinstance(held_out, float) and 0 < held_out * count <= count - 1):
        raise InputError(f"held_out must be a share that leaves rows to fit, not {held_out!r}")
    tested = np.random.default_rng(seed).permutation(count) < math.ceil(held_out * count)
    fitting, testing = (
        replace(table, people=table.people.select(rows), index=table.index[rows])
        for rows in (~tested, tested)
    )
    return fitting, testing
