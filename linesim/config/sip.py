"""The settings of an agent that is reached over SIP, and of a trunk."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, JsonValue, model_validator

from linesim.userfiles.document import Form
from linesim.userfiles.values import Listed, Lowered, Text


class Trigger(Form):
    """The request that makes an outbound agent call. {number} and {call_id} are filled in."""

    model_config = ConfigDict(serialize_by_alias=True)

    url: Text
    method: Annotated[Literal["get", "post", "put", "patch"], Lowered] = "post"
    headers: dict[str, Text] = Field(default={})
    json_body: JsonValue = Field(default=None, alias="json")
    form: dict[str, Text] | None = None

    @model_validator(mode="after")
    def _one_body(self) -> Self:
        if self.json_body is not None and self.form is not None:
            raise ValueError("a trigger has one body. Keep json or form.")
        return self


class SipSettings(Form):
    trunk: Text | None = None
    outbound_proxy: Text | None = None
    trigger: Trigger | None = None
    calls_from: Annotated[list[Text], Listed] = Field(default=[])
    """The numbers, SIP addresses or IP addresses that an outbound agent's calls come from."""
    extensions: Annotated[list[Text], Listed] = Field(default=[])
    """Extensions of the user's own PBX that may be dialled, though they are emergency numbers elsewhere."""
    allow_premium_rate: bool = False


class TrunkConfig(Form):
    address: Text
    username: Text | None = None
    password: Text | None = None
    caller_id: Text | None = None
    outbound_proxy: Text | None = None
