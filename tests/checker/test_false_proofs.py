"""No file makes the checker accept a claim that onnxruntime shows to be false, or crash."""

import hashlib
import struct
import zipfile

import numpy as np
import onnx
import pytest
from support.onnx_models import run
from support.paths import SAMPLES
from support.proof_files import Stored

import newise
from newise.checker import network_of
from newise.checker.claims import robustness
from newise.checker.steps import _Proof

FOLDER = SAMPLES / "proofs" / "1"
MODEL, RADII = FOLDER / "model.onnx", FOLDER / "radii.zip"
SMALL, PROPERTY = FOLDER / "small.onnx", FOLDER / "property.zip"
CLAIMS = range(3)


def one_claim(at):
    stored = Stored(RADII)
    stored.header["claims"], stored.steps = [stored.header["claims"][at]], [stored.steps[at]]
    return stored, stored.header["claims"][0]


def past_a_counterexample(at):
    stored, claim = one_claim(at)
    x = np.reshape(claim["centre"], stored.header["input_shape"])
    [found] = newise.certify(
        newise.load(MODEL), x, norm=claim["norm"], clip=claim["clip"], attack=True
    )
    assert run(MODEL, found.counterexample[np.newaxis]).argmax() != claim["label"]
    claim["radius"] = found.attack_radius
    return stored


def false_property():
    """Its level is moved to just below the largest output on a grid."""
    stored = Stored(PROPERTY)
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 33)] * 2), axis=-1).reshape(-1, 2)
    text = stored.parts["property.vnnlib"].decode()
    level = run(SMALL, grid)[:, 0].max() - 1e-5
    stored.parts["property.vnnlib"] = f"{text[: text.rindex('(assert')]}(assert (>= Y_0 {level}))"
    return stored


@pytest.mark.parametrize("at", CLAIMS)
def test_a_radius_past_a_counterexample(at, tmp_path):
    with pytest.raises(newise.RejectedError):
        newise.check(MODEL, past_a_counterexample(at).save(tmp_path / "p"))


@pytest.mark.parametrize("at", CLAIMS)
@pytest.mark.parametrize("step", [1, 2])
def test_another_label(at, step, tmp_path):
    stored, claim = one_claim(at)
    claim["label"] = (claim["label"] + step) % 3
    with pytest.raises(newise.RejectedError):
        newise.check(MODEL, stored.save(tmp_path / "p"))


@pytest.mark.parametrize("at", CLAIMS)
def test_changed_weights_with_the_digest_mended(at, tmp_path):
    (stored, claim), model = one_claim(at), onnx.load(MODEL)
    last = model.graph.initializer[-1]
    last.CopyFrom(onnx.numpy_helper.from_array(-onnx.numpy_helper.to_array(last), last.name))
    onnx.save(model, changed := tmp_path / "model.onnx")
    assert run(changed, np.array([claim["centre"]])).argmax() != claim["label"]
    with pytest.raises(newise.RejectedError, match="another model"):
        newise.check(changed, stored.save(tmp_path / "p"))
    stored.header["model_sha256"] = hashlib.sha256(changed.read_bytes()).hexdigest()
    with pytest.raises(newise.RejectedError, match="do not rule out"):
        newise.check(changed, stored.save(tmp_path / "p"))


def test_a_missing_leaf(tmp_path):
    ends = [at for at, name in enumerate(Stored(PROPERTY).names) if name == "end"]
    assert len(ends) > 4
    for end in ends:
        stored = Stored(PROPERTY)
        del stored.steps[0][end]
        with pytest.raises(newise.RejectedError):
            newise.check(SMALL, stored.save(tmp_path / "p"))


def mutate_steps(steps, random):
    at = random.integers(len(steps))
    kind, arrays = random.integers(8), [each for each in steps[at][1] if each.size]
    if kind == 0:
        del steps[at]
    elif kind == 1:
        steps.insert(random.integers(len(steps)), steps[at])
    elif arrays:
        flat = arrays[random.integers(len(arrays))].reshape(-1)
        chosen = random.random(flat.size) < random.choice([0.05, 1.0])
        if flat.dtype.kind == "f":
            factors = [-1, 0, 0.9, 1.1, 30, 1e-30, 1e30]
            with np.errstate(over="ignore"):
                flat[chosen] = (flat[chosen] * random.choice(factors)).clip(-1e38, 1e38)
        else:
            flat[chosen] += random.integers(-2, 3, chosen.sum()).astype(flat.dtype)


@pytest.mark.slow
@pytest.mark.parametrize("at", [*CLAIMS, "property"])
def test_changed_steps_never_prove_a_false_claim(at, tmp_path):
    false = false_property() if at == "property" else past_a_counterexample(at)
    false.save(tmp_path / "false")
    random = np.random.default_rng(0)
    for _ in range(20 if at == 2 else 60):
        stored = Stored(tmp_path / "false")
        for _ in range(random.integers(1, 6)):
            mutate_steps(stored.steps[0], random)
        with pytest.raises((newise.RejectedError, newise.BadFileError)):
            newise.check(SMALL if at == "property" else MODEL, stored.save(tmp_path / "p"))


@pytest.mark.slow
@pytest.mark.parametrize("at", CLAIMS)
def test_changed_steps_never_cut_off_a_value(at):
    """Sharper than a rejection: every range must hold the values at points of the region."""
    (stored, claim), random = one_claim(at), np.random.default_rng(0)
    network = network_of(MODEL.read_bytes(), stored.header)
    case, _ = robustness(claim, network)
    values = []
    with np.errstate(all="ignore"):
        for offset in np.sign(random.normal(size=(40, len(case.centre)))):
            x = case.centre + case.radius * offset / np.linalg.norm(offset, case.norm)
            [point] = _Proof(
                network,
                robustness(
                    claim | {"centre": x.clip(case.lower, case.upper), "radius": 0}, network
                )[0],
            ).domains
            point.refresh(network.count)
            values.append((point.lower + point.upper) / 2)
        for _ in range(12):
            steps, proof = one_claim(at)[0].steps[0], _Proof(network, case)
            for _ in range(3):
                mutate_steps(steps, random)
            try:
                for name, arrays in (step for step in steps if step[0] != "end"):
                    getattr(proof, name)(
                        *(a.astype(int if a.dtype.kind == "i" else float) for a in arrays)
                    )
            except newise.BadFileError:
                continue
            [domain] = proof.domains
            assert (domain.lower - 1e-7 <= values).all() and (values <= domain.upper + 1e-7).all()


@pytest.mark.slow
def test_damaged_files_fail_cleanly(tmp_path):
    """Bytes are changed in the archive, and in each part behind its checksum."""
    random, path = np.random.default_rng(0), tmp_path / "p"
    for model, false in ((MODEL, past_a_counterexample(0)), (SMALL, false_property())):
        with zipfile.ZipFile(false.save(tmp_path / "false")) as archive:
            parts = {name: archive.read(name) for name in archive.namelist()}
        parts[""] = (tmp_path / "false").read_bytes()
        for name, whole in parts.items():
            for _ in range(40):
                damaged = bytearray(
                    whole[: random.choice([random.integers(1, len(whole)), len(whole)])]
                )
                damaged[random.integers(len(damaged))] = random.choice([*b"0-e[]()", 0, 255])
                false.save(path, **{name: bytes(damaged)}) if name else path.write_bytes(damaged)
                try:
                    newise.check(model, path)
                except (newise.RejectedError, newise.BadFileError):
                    continue
                assert name in ("proof.json", "property.vnnlib")  # It is another claim now.


@pytest.mark.parametrize("value", [None, True, -1, 1e400, float("nan"), "x", [], [[1]], {}, 2**70])
def test_any_value_in_the_header_fails_cleanly(value, tmp_path):
    false = past_a_counterexample(0).save(tmp_path / "false")
    for key in (*Stored(false).header, *Stored(false).header["claims"][0]):
        stored = Stored(false)
        (stored.header if key in stored.header else stored.header["claims"][0])[key] = value
        try:
            said = newise.check(MODEL, stored.save(tmp_path / "p"))
        except (newise.RejectedError, newise.BadFileError):
            continue
        assert key in ("radius", "target", "mean", "std"), said  # It is another claim now.


def test_huge_cut_off_and_later_files_are_refused(tmp_path, monkeypatch):
    stored, path = one_claim(0)[0], tmp_path / "p"
    huge = b"\x05i" + struct.pack("<i", 0) + b"f" + struct.pack("<2I", 2**31, 2**31)
    for part, complaint in ((huge, "too large"), (huge[:4], "cut off"), (b"\x00" * 99, "no step")):
        with pytest.raises(newise.BadFileError, match=complaint):
            newise.check(MODEL, stored.save(path, **{"steps/0": part}))
    path.write_bytes(RADII.read_bytes()[:-30])
    with pytest.raises(newise.BadFileError, match="cut off"):
        newise.check(MODEL, path)
    monkeypatch.setattr("newise.checker.MOST_TEXT", 100)
    with pytest.raises(newise.BadFileError, match="larger than 100 bytes"):
        newise.check(MODEL, RADII)
    monkeypatch.undo()
    stored.header["version"] = 2
    with pytest.raises(newise.BadFileError, match="later checker"):
        newise.check(MODEL, stored.save(path))
