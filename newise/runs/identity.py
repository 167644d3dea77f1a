"""What makes two runs the same, so that one may continue the other's file."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from newise.engine.perturbation import stated, stated_region
from newise.graph.digest import DIGEST_DIGITS, digest, model_digest
from newise.runs.run import Run

_NO_EFFECT = ("threads", "max_memory")
"""Every other keyword of `certify` is stored and compared, so a new one needs no entry here."""
_DIGESTS = {
    "model_digest": "another model",
    "inputs_digest": "other inputs",
    "labels_digest": "other labels",
}


def identity(run: Run) -> dict[str, Any]:
    """Settings that are off are left out, so that older files agree about newer settings."""
    terms = stated_region(run.keywords) | {"within": stated(run.keywords.get("within"))}
    if run.keywords.get("arithmetic") == "real":
        terms["arithmetic"] = None
    settings = {
        name: value
        for name, value in {**run.keywords, **terms}.items()
        if name not in _NO_EFFECT and value is not None and value is not False
    }
    return {
        "input_count": len(run.inputs),
        "model_digest": model_digest(run.network),
        "inputs_digest": run.inputs.fingerprint()[:DIGEST_DIGITS],
        "labels_digest": None if run.labels is None else digest([run.labels]),
        "settings": json.loads(json.dumps(settings, default=str)),
    }


def differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    """Phrases that finish "the file was made with"."""
    found = [phrase for key, phrase in _DIGESTS.items() if stored[key] != wanted[key]]
    then, now = stored["settings"], wanted["settings"]
    return found + [
        f"--{name.replace('_', '-')} {_shown(name, then)} (now {_shown(name, now)})"
        for name in then | now
        if then.get(name) != now.get(name)
    ]


def _shown(name: str, settings: Mapping[str, Any]) -> str:
    value = settings.get(name, "real" if name == "arithmetic" else None)
    if isinstance(value, list):
        return " ".join(map(str, value))
    return "off" if value is None else "on" if value is True else str(value)
