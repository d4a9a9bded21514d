"""linesim schema"""

from enum import StrEnum
from typing import Annotated

import typer


class Kind(StrEnum):
    golden = "golden"
    persona = "persona"
    config = "config"


def schema(kind: Annotated[Kind, typer.Argument(help="Which file.")]) -> None:
    """Print the JSON Schema of a golden, a persona or linesim.toml, for an editor."""
    import json

    from linesim.config.schemas import json_schema_for

    print(json.dumps(json_schema_for(kind.value), indent=2))
