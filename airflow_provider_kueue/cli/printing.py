"""Tables for people, and JSON for scripts."""

import argparse
import json
import re
from collections.abc import Iterable, Sequence

from pydantic import BaseModel
from tabulate import tabulate

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def add_output_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", choices=("table", "json"), default="table")


def print_json(value: BaseModel | Sequence[BaseModel]) -> None:
    print(json.dumps(value, indent=2, default=lambda model: model.model_dump(mode="json")))


def print_table(rows: Iterable[Sequence[object]], headers: Sequence[str] = ()) -> None:
    """Cells come from the cluster, so none is let start a line or send the terminal a command."""
    cells = [[_CONTROL.sub(" ", str(cell)) for cell in row] for row in rows]
    print(tabulate(cells, headers, tablefmt="plain", disable_numparse=True))
