"""The INPUTS argument, and the flags that say how to read it."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace, _ActionsContainer
from pathlib import Path
from typing import TYPE_CHECKING

from newise.cli.flags.model import open_model
from newise.cli.flags.numbers import parse_nearest
from newise.cli.flags.region import has_patch
from newise.cli.flags.tables import add_table_options, show_reading, table_keywords
from newise.errors import InputError
from newise.options import PRECISIONS

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from newise.formats.inputs import Inputs
    from newise.graph.network import Network, Shape

_OPTIONS = ("scale", "layout", "model_layout", "dtype", "label_column", "ignore_columns", "key")


def add_input_options(parser: ArgumentParser, metavar: str = "INPUTS") -> None:
    parser.add_argument(
        "inputs",
        metavar=metavar,
        help="one input or many: .npy, .npz, CSV, IDX, PNG, JPEG, or a folder of images",
    )
    group = parser.add_argument_group("reading the inputs")
    group.add_argument(
        "--scale",
        type=parse_nearest,
        metavar="N",
        help="divide the values by this: 255 if the model takes 0 to 1, or 1 to keep them",
    )
    for flag, owner in (("--layout", "the file"), ("--model-layout", "the model")):
        group.add_argument(
            flag,
            type=str.lower,
            choices=("nchw", "nhwc"),
            help=f"whether {owner} has its channels first or last, where shapes do not show it",
        )
    group.add_argument(
        "--dtype",
        choices=PRECISIONS,
        default="float32",
        help="what decimals and scaled values are rounded to (default: %(default)s)",
    )
    group.add_argument(
        "--label-column",
        metavar="COLUMN",
        help="the labels in a CSV (a name, first, last, or a number from 0) or an .npz; or none",
    )
    group.add_argument(
        "--ignore-columns",
        type=lambda text: text.split(","),
        action="extend",
        default=[],
        metavar="A,B",
        help="columns of a CSV file to leave out; none keeps even row numbers",
    )
    group.add_argument("--key", metavar="NAME", help="the array of inputs in an .npz file")
    add_table_options(group)


def add_labels(group: _ActionsContainer) -> None:
    labels = group.add_mutually_exclusive_group()
    labels.add_argument("--labels", metavar="FILE", help="each input's true class, .npy or text")
    labels.add_argument(
        "--label", type=int, metavar="N", help="the true class (default: the predicted one)"
    )
    group.add_argument(
        "--labels-column", metavar="COLUMN", help="the column or array of classes in that file"
    )
    group.add_argument(
        "--labels-key", metavar="COLUMN", help="its column that names the inputs, or none"
    )
    add_table_options(group, "labels")


def labels_from(arguments: Namespace, inputs: Inputs) -> ArrayLike | None:
    """A flag's labels come before any that the inputs' own file holds."""
    options = table_keywords(arguments, "labels")
    options |= {"column": arguments.labels_column, "key": arguments.labels_key}
    if arguments.labels is not None:
        labels = inputs.read_labels(arguments.labels, **options)
        show_reading(arguments, labels.reading)
        return labels.classes
    for name in (name for name, value in options.items() if value is not None):
        raise InputError(f"--labels-{name.replace('_', '-')} needs --labels FILE")
    return inputs.labels if arguments.label is None else int(arguments.label)


def open_model_and_inputs(arguments: Namespace) -> tuple[Network, Inputs]:
    """The inputs give a size to the axes that the model leaves open."""
    from newise.formats.input_shapes import Sighting
    from newise.formats.inputs.dataset import check_square_if_flattened
    from newise.formats.inputs.sighting import shapes_in
    from newise.formats.tabular import Form

    def shapes() -> list[Shape]:
        form = Form.checked(**table_keywords(arguments))
        columns = arguments.label_column, arguments.ignore_columns
        return shapes_in(arguments.inputs, arguments.key, form, *columns)

    network = open_model(arguments, Sighting(arguments.inputs, shapes))
    inputs = _open_from(arguments, network)
    if "perturb" in arguments and has_patch(arguments):
        check_square_if_flattened(inputs)
    return network, inputs


def _open_from(arguments: Namespace, network: Network) -> Inputs:
    from newise.formats.inputs import load_inputs

    options = {name: getattr(arguments, name) for name in _OPTIONS}
    inputs = load_inputs(arguments.inputs, network, **options, **table_keywords(arguments))
    show_reading(arguments, inputs.reading)
    return inputs


def open_profile(arguments: Namespace, network: Network) -> Inputs | None:
    """Read with the inputs' flags, though --key carries over only to an .npz file."""
    if arguments.profile is None:
        if arguments.profile_key is not None:
            raise InputError("--profile-key needs --profile")
        return None
    inherited = arguments.key if ".npz" in Path(arguments.profile.lower()).suffixes else None
    changed = {"inputs": arguments.profile, "key": arguments.profile_key or inherited}
    try:
        return _open_from(Namespace(**vars(arguments) | changed), network)
    except InputError as error:
        raise InputError(str(error).replace("--key", "--profile-key")) from None
