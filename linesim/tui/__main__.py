"""The process that `--tui` starts. Its arguments are the run's folder and the id of the run's process."""

import asyncio
import sys

from linesim.config.project import Project
from linesim.errors import internal_error
from linesim.reports.text import printable
from linesim.tui.app import WatchApp, run_app
from linesim.tui.sources import LocalSource

folder, parent = sys.argv[1:]
try:
    asyncio.run(run_app(WatchApp(LocalSource(Project.find()), folder, int(parent))))
except Exception as error:
    sys.exit(f"The screen closed: {printable(str(internal_error(error)))}")
