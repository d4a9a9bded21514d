"""Makes JSON Schemas for editors from the models of users' files, with the short forms that they accept."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from linesim.config import callers
from linesim.config.model import Config
from linesim.scenarios.golden import Golden, require_message_list
from linesim.scenarios.persona import Persona
from linesim.scenarios.registry import settings_schemas
from linesim.scenarios.shared_steps import INCLUDE_KEY
from linesim.userfiles import validation
from linesim.userfiles.validation import FileModel

_MODELS: dict[str, type[FileModel]] = {"golden": Golden, "persona": Persona, "config": Config}
_SCALAR = {"type": ["string", "number", "boolean"]}
_FIXTURE = {"type": "object", "required": ["transcript", "expect"], "not": {"required": ["input"]}}
_INCLUDE = {
    "type": "object",
    "required": [INCLUDE_KEY],
    "properties": {INCLUDE_KEY: {"type": "string"}},
    "additionalProperties": False,
}


class _InputSchema(GenerateJsonSchema):
    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        """Describe what a parser accepts, which is more than the type that it returns."""
        inner, parser = self.generate_inner(schema["schema"]), schema["function"]["function"]
        if parser is validation.as_list:
            return {"anyOf": [inner, inner["items"]]}
        if parser in (callers.parse_voice_list, callers.parse_pace_list):
            return {"anyOf": [dict(_SCALAR), {"type": "array", "items": dict(_SCALAR)}]}
        if parser is require_message_list:
            return {"anyOf": [inner, {"type": "string", "pattern": "^file://"}]}
        if parser is validation.to_lowercase or getattr(parser, "__self__", None) is not None:
            return inner
        return dict(_SCALAR)

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        model, keys = schema["cls"], super().model_schema(schema)
        assert issubclass(model, FileModel)
        keys["additionalProperties"] = False
        keys["required"] = [name for name in keys.get("required", []) if name != "name" or model.short_forms]
        keys["properties"] |= {name: keys["properties"][own] for name, own in model.other_keys}
        return {"anyOf": [keys, {"type": list(model.short_forms)}]} if model.short_forms else keys

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema_for(kind: str) -> dict[str, Any]:
    schema = _MODELS[kind].model_json_schema(by_alias=True, schema_generator=_InputSchema)
    schema["$defs"]["Expect"]["properties"] |= settings_schemas("#/$defs/Expect/properties")
    if kind == "golden":
        schema["$defs"]["Step"]["anyOf"].append(_INCLUDE)
        schema["$defs"]["WhenRule"]["properties"][INCLUDE_KEY] = {"type": "string"}
        definitions = schema.pop("$defs") | {"Golden": {"anyOf": [schema, _FIXTURE]}}
        one = {"$ref": "#/$defs/Golden"}
        schema = {"$defs": definitions, "anyOf": [one, {"type": "array", "items": one}]}
    return {"$schema": GenerateJsonSchema.schema_dialect, **schema}
