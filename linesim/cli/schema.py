"""The `linesim schema` command."""

import json
from enum import StrEnum
from typing import Annotated

import typer


class FileKind(StrEnum):
    """A kind of file that has a schema."""

    golden = "golden"
    persona = "persona"
    config = "config"


def schema(kind: Annotated[FileKind, typer.Argument(help="Which file.")]) -> None:
    """Print the JSON Schema of a golden, a persona or linesim.toml, for an editor."""
    from linesim.config.schemas import json_schema_for

    print(json.dumps(json_schema_for(kind.value), indent=2))
