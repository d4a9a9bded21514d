"""What each shard stores of the whole suite, so that a merge can tell whether the shards belong together."""

from linesim.record.stored import StoredModel


class SuiteDigest(StoredModel):
    """A description of the whole suite, which is equal in all the shards of one run."""

    cases: int
    """How many results the shards have together."""
    goldens: dict[str, str]
    """A digest of each golden, by its name."""
    conditions: dict[str, str]
    """A digest of each other thing that decides a call or its verdict, by the words that a message has for it."""
