"""Certified robustness for neural networks.

net = newise.load("model.onnx")
results = newise.certify(net, images)
lower, upper = newise.bounds(net, images, eps=0.01)
verdict = newise.verify(net, newise.load_property("property.vnnlib"), timeout=60)
"""

from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from newise.adversarial.fixed_budget import carlini_wagner, pgd
    from newise.adversarial.fuzzing import fuzz
    from newise.adversarial.quality import attack_quality
    from newise.audit.auditing import fairness
    from newise.audit.report import Audit
    from newise.certificates.checking import check
    from newise.certificates.writing import NoProofError, write_proof
    from newise.checker import BadFileError, RejectedError
    from newise.errors import InputError
    from newise.formats import load
    from newise.formats.inputs import load_inputs
    from newise.formats.vnnlib import load_property
    from newise.formats.vnnlib.writing import save_property
    from newise.graph.network import Network
    from newise.neurons import Coverage, Profile, coverage, profile
    from newise.proofs.bounds import bounds, layer_bounds, linear_bounds
    from newise.proofs.certify import certify, iter_certify
    from newise.proofs.proving import Conclusion, prove
    from newise.proofs.ranges import Extremes, extremes
    from newise.proofs.solver.witnesses import Witness
    from newise.proofs.verify import Verdict, verify
    from newise.properties import Case, Condition, Property
    from newise.properties.arrays import Claim, Expression
    from newise.properties.lowering import as_property
    from newise.properties.variables import variables
    from newise.results import LayerBounds, Result
    from newise.runs.stored import read_results

# Python started in a clone imports the clone's sources, which must find the installed core.
__path__ = extend_path(__path__, __name__)

__version__ = "0.2.0"
__all__ = [
    "Audit",
    "BadFileError",
    "Case",
    "Claim",
    "Conclusion",
    "Condition",
    "Coverage",
    "Expression",
    "Extremes",
    "InputError",
    "LayerBounds",
    "Network",
    "NoProofError",
    "Profile",
    "Property",
    "RejectedError",
    "Result",
    "Verdict",
    "Witness",
    "as_property",
    "attack_quality",
    "bounds",
    "carlini_wagner",
    "certify",
    "check",
    "coverage",
    "extremes",
    "fairness",
    "fuzz",
    "iter_certify",
    "layer_bounds",
    "linear_bounds",
    "load",
    "load_inputs",
    "load_property",
    "pgd",
    "profile",
    "prove",
    "read_results",
    "save_property",
    "variables",
    "verify",
    "write_proof",
]

# Names load on first use, so that `newise --help` does not wait for NumPy.
_MODULES = {
    "Audit": "audit.report",
    "BadFileError": "checker",
    "Case": "properties",
    "Claim": "properties.arrays",
    "Conclusion": "proofs.proving",
    "Condition": "properties",
    "Coverage": "neurons",
    "Expression": "properties.arrays",
    "Extremes": "proofs.ranges",
    "InputError": "errors",
    "LayerBounds": "results",
    "Network": "graph.network",
    "NoProofError": "certificates.writing",
    "Profile": "neurons",
    "Property": "properties",
    "RejectedError": "checker",
    "Result": "results",
    "Verdict": "proofs.verify",
    "Witness": "proofs.solver.witnesses",
    "as_property": "properties.lowering",
    "attack_quality": "adversarial.quality",
    "bounds": "proofs.bounds",
    "carlini_wagner": "adversarial.fixed_budget",
    "certify": "proofs.certify",
    "check": "certificates.checking",
    "coverage": "neurons",
    "extremes": "proofs.ranges",
    "fairness": "audit.auditing",
    "fuzz": "adversarial.fuzzing",
    "iter_certify": "proofs.certify",
    "layer_bounds": "proofs.bounds",
    "linear_bounds": "proofs.bounds",
    "load": "formats",
    "load_inputs": "formats.inputs",
    "load_property": "formats.vnnlib",
    "pgd": "adversarial.fixed_budget",
    "profile": "neurons",
    "prove": "proofs.proving",
    "read_results": "runs.stored",
    "save_property": "formats.vnnlib.writing",
    "variables": "properties.variables",
    "verify": "proofs.verify",
    "write_proof": "certificates.writing",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'newise' has no attribute {name!r}")
        return getattr(import_module(f"newise.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
