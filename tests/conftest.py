import os

from hypothesis import HealthCheck, settings

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


# No test may find a real key or endpoint of the developer's.
for name in [
    name for name in os.environ if name.startswith(("ANTHROPIC_", "OPENAI_", "ELEVEN", "VAPI_", "RETELL_"))
]:
    del os.environ[name]

pytest_plugins = ["tests.support.project"]
