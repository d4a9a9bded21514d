"""The base class of the models in a record."""

from pydantic import BaseModel, ConfigDict


class StoredModel(BaseModel):
    """The base of every model that is stored as JSON."""

    model_config = ConfigDict(serialize_by_alias=True)
