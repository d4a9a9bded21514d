"""Stand-in servers for the platforms that cannot be installed. Each module but `base` has one, as `STAND_IN`."""

import importlib
import pkgutil

NAMES = [module.name for module in pkgutil.iter_modules(__path__) if module.name != "base"]


def stand_in(name, **options):
    return importlib.import_module(f"{__name__}.{name}").STAND_IN(**options)
