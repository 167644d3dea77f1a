"""`newise check`: runs the checker, which uses nothing else of NeWise."""

from __future__ import annotations

import sys
from argparse import Namespace

from newise.checker import BadFileError, RejectedError, check
from newise.cli.output.status import NOT_PROVED
from newise.errors import InputError
from newise.escaping import printable


def run(arguments: Namespace) -> int:
    try:
        sentences = check(arguments.model, arguments.file, arguments.property)
    except BadFileError as error:
        raise InputError(f"cannot check {arguments.file}: {error}") from None
    except RejectedError as error:
        print(printable(f"newise: {arguments.file} does not hold: {error}"), file=sys.stderr)
        return NOT_PROVED
    print("The proof holds.", *sentences, sep="\n")
    if arguments.property is not None:
        print(printable(f"That is the claim of {arguments.property}."))
    return 0
