from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from numpy.typing import ArrayLike, NDArray

from newise.graph.network import Floats, Indices

class OutOfTimeError(Exception): ...

class StandardFloatingPoint:
    def __enter__(self) -> None: ...
    def __exit__(self, *exception: object) -> None: ...

class Operation:
    __members__: ClassVar[dict[str, Operation]]

class CurveShape:
    __members__: ClassVar[dict[str, CurveShape]]

class Function:
    __members__: ClassVar[dict[str, Function]]
    @property
    def shape(self) -> CurveShape: ...

class Method:
    __members__: ClassVar[dict[str, Method]]

class Norm:
    __members__: ClassVar[dict[str, Norm]]

class Precision:
    __members__: ClassVar[dict[str, Precision]]

class Ranges:
    __members__: ClassVar[dict[str, Ranges]]

class Regions:
    def __init__(
        self, *, centres: Floats, radii: Floats, norm: Norm, limits: tuple[Floats, Floats] | None
    ) -> None: ...

class Reading:
    def __init__(self, *, node: int, run: int, values: NDArray[Any]) -> None: ...
    @property
    def values(self) -> NDArray[Any]: ...

class Gradient:
    def __init__(self, *, node: int, seeds: NDArray[Any], values: NDArray[Any]) -> None: ...

class Effort:
    def __init__(
        self, *, hidden_steps: int, margin_steps: int, enough: float, resume: bool, sketch: bool
    ) -> None: ...

class Pursuit:
    def __init__(self, *, steps: int, fixed: bool) -> None: ...

class Constraint:
    def __init__(self, *, coefficients: Sequence[float], constant: float) -> None: ...

class Choice:
    def __init__(
        self, *, inputs: Sequence[int], alternatives: Sequence[Sequence[tuple[float, float]]]
    ) -> None: ...

class Restrictions:
    def __init__(
        self,
        *,
        constraints: Sequence[Constraint],
        choices: Sequence[Choice],
        whole: Sequence[int],
        ranges: Sequence[Sequence[float]],
    ) -> None: ...

class Watch:
    def __init__(
        self, *, seconds: float, listener: Callable[[float], None] | None, interval: float
    ) -> None: ...

class Resources:
    def __init__(self, *, threads: int, memory: int, watch: Watch) -> None: ...

class Slide:
    def __init__(self, *, kernel: int, stride: int, padding: int, dilation: int) -> None: ...

class Node:
    weight_error: float
    groups: int
    summed: bool
    function: Function
    leak: float
    least: float
    most: float
    limit: float
    def __init__(
        self, *, operation: Operation, operands: Sequence[int], shape: Sequence[int]
    ) -> None: ...
    def set_weight(self, values: ArrayLike, /) -> None: ...
    def share_weight(self, other: Node, /) -> None: ...
    def set_bias(self, values: ArrayLike, /) -> None: ...
    def set_bias_error(self, values: ArrayLike, /) -> None: ...
    def set_source(self, values: ArrayLike, /) -> None: ...
    def set_stencil(self, *, y: Slide, x: Slide) -> None: ...

class Graph:
    def __init__(self, nodes: Sequence[Node], /) -> None: ...

class Answer:
    @property
    def outputs(self) -> Floats: ...
    @property
    def margins(self) -> Floats: ...
    @property
    def lower(self) -> Floats: ...
    @property
    def upper(self) -> Floats: ...

class Progress:
    @property
    def finished(self) -> bool: ...
    @property
    def proved(self) -> bool: ...
    @property
    def visits(self) -> int: ...
    @property
    def points(self) -> list[list[float]]: ...
    @property
    def regions(self) -> list[int]: ...

class Tree:
    def advance(self, seconds: float, *, visits: int | None = None) -> Progress: ...

def printable(radius: float) -> float: ...

class RadiusSearch:
    radius: float
    slope: float | None
    aim: float
    def __init__(
        self, start: float, cap: float, tolerance: float, to_beat: float | None = None
    ) -> None: ...
    @staticmethod
    def above(proved: float, start: float, cap: float, tolerance: float) -> RadiusSearch: ...
    def record(self, passed: bool, loss: float) -> None: ...
    def root(self) -> float | None: ...
    @property
    def cap(self) -> float: ...
    @property
    def done(self) -> bool: ...
    @property
    def proved(self) -> float | None: ...
    @property
    def failed(self) -> float: ...
    @property
    def guess(self) -> float | None: ...

class Entry:
    kind: str
    node: int
    rows: NDArray[Any]
    neurons: NDArray[Any]
    slopes: NDArray[Any]
    multipliers: NDArray[Any]
    multiples: NDArray[Any]

class Page:
    entries: list[Entry]
    children: list[Page]
    clause: int
    split_node: int
    split_element: int
    split_at: float
    bytes: int

class Engine:
    @property
    def hidden_work(self) -> float: ...
    @property
    def site_elements(self) -> int: ...
    @property
    def pass_products(self) -> float: ...
    def bound(
        self,
        *,
        regions: Regions,
        method: Method,
        pairs: Indices,
        ranges: Ranges,
        effort: Effort,
        positions: NDArray[Any] | None,
        resources: Resources,
        page: Page | None = None,
    ) -> Answer: ...
    def search(
        self,
        *,
        regions: Regions,
        method: Method,
        pairs: Indices,
        effort: Effort,
        searches: Sequence[RadiusSearch],
        resources: Resources,
    ) -> None: ...
    def attack(
        self,
        *,
        regions: Regions,
        pairs: Indices,
        pursuit: Pursuit,
        offsets: NDArray[Any],
        norms: NDArray[Any],
        resources: Resources,
    ) -> None: ...
    def tree(
        self,
        *,
        regions: Regions,
        pairs: Indices,
        clauses: Indices,
        restrictions: Restrictions,
        resources: Resources,
        page: Page | None = None,
    ) -> Tree: ...
    def forms(
        self, *, regions: Regions, method: Method, effort: Effort, resources: Resources
    ) -> Floats: ...
    def evaluate(
        self,
        *,
        points: NDArray[Any],
        readings: Sequence[Reading],
        gradient: Gradient | None,
        resources: Resources,
    ) -> None: ...
    def first_lines(self, *, regions: Regions, method: Method) -> Floats: ...

class Sites:
    def least_costs(
        self,
        *,
        bands: Floats,
        slope: Floats,
        z: Floats,
        h: Floats,
        output: Floats,
        input: Floats,
        reward: Floats,
        price: Floats,
    ) -> Floats: ...
    def bridges(
        self,
        *,
        bands: NDArray[Any],
        slope: NDArray[Any],
        z: NDArray[Any],
        h: NDArray[Any],
        output: NDArray[Any],
        reward: NDArray[Any],
        price: NDArray[Any],
    ) -> NDArray[Any]: ...
    def match_moments(
        self,
        *,
        frame: Floats,
        points: Floats,
        barrier: Floats,
        z: NDArray[Any],
        pull: NDArray[Any],
        excess: float,
        multipliers: Floats,
        weights: Floats,
    ) -> NDArray[Any]: ...

def cpu_sites(instruction_set: str) -> Sites: ...
def instruction_sets() -> list[str]: ...
def cpu_engine(*, graph: Graph, precision: Precision, instruction_set: str) -> Engine: ...
def cuda_launcher() -> str: ...
def cuda_counts() -> dict[str, int]: ...
def cuda_engine(
    *, graph: Graph, precision: Precision, device: int, stream: int, allocate: Callable[[int], Any]
) -> Engine: ...
