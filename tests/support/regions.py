"""Each kind of region, with its points computed straight from the definition."""

import numpy as np

SHAPE = (2, 3)
_random = np.random.default_rng(0)
WEIGHTS = np.array([[1, 0.02, 3], [0.5, 2, 0.1]])
MASK = np.array([[0, 1, 0], [0, 0, 2.0]])
DIRECTIONS = _random.normal(size=(4, *SHAPE))
LOWER = np.array([[0, -np.inf, 0.1], [-0.5, 0.1, 0]])
UPPER = np.array([[1, 0.9, np.inf], [0.9, 1.5, 1]])
INPUTS = _random.uniform(0.1, 0.9, (3, *SHAPE)).astype(np.float32)

KINDS = {
    "limits": {"clip_lower": LOWER, "clip_upper": UPPER},
    "weights": {"per_feature": WEIGHTS},
    "weights and limits": {"per_feature": WEIGHTS, "clip_lower": LOWER, "clip": (-1, 1)},
    "mask": {"per_feature": MASK},
    "directions": {"directions": DIRECTIONS},
    "directions and limits": {"directions": DIRECTIONS[:2], "clip_upper": UPPER},
    "brightness": {"perturb": "brightness"},
    "clipped contrast": {"perturb": "contrast", "clip": (0, 1)},
    "lighting": {"perturb": ["brightness", "contrast"], "clip_lower": LOWER, "clip_upper": UPPER},
    "shadow": {"perturb": "brightness", "directions": DIRECTIONS[0], "per_feature": WEIGHTS},
}


def basis(x, options):
    """A row for each variable: what it adds to the flat input."""
    named = options.get("perturb", ())
    rows = [np.ones(x.size)] * ("brightness" in named) + [x.ravel()] * ("contrast" in named)
    rows += list(np.reshape(options.get("directions", []), (-1, x.size)))
    rows = np.array(rows or np.eye(x.size)) * np.ravel(options.get("per_feature", 1))
    return rows[rows.any(axis=1)]


def limits(options):
    low, high = options.get("clip", (-np.inf, np.inf))
    low = np.maximum(low, options.get("clip_lower", low))
    return np.ravel(low), np.ravel(np.minimum(high, options.get("clip_upper", high)))


def unit_ball(variables, norm, count, seed=0):
    """Uniform points of the ball, and each again on its surface."""
    random, order = np.random.default_rng(seed), float(norm)
    draw = {"inf": lambda size: random.uniform(-1, 1, size), "2": random.standard_normal}
    t = draw.get(norm, lambda size: random.laplace(size=size))((count, variables))
    t /= np.linalg.norm(t, order, axis=1, keepdims=True)
    return t * random.uniform(size=(count, 1)) ** (1 / variables), t


def points(x, radius, options, norm="inf", count=2000, surface=True):
    rows = basis(x, options)
    t = radius * np.concatenate(unit_ball(len(rows), norm, count)[: 1 + surface])
    return np.clip(x.ravel() + t @ rows, *limits(options)).reshape(-1, *x.shape)


def patched(x, size, row, column, count=200):
    """Values from 0 to 1 in one patch of an image whose last two axes are its pixels."""
    images = np.repeat(x[np.newaxis].astype(np.float64), count, axis=0)
    window = images[..., row : row + size[0], column : column + size[1]]
    window[:] = np.random.default_rng(0).uniform(-1, 2, window.shape).clip(0, 1)
    return images
