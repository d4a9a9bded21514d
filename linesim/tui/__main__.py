"""The process that `--tui` starts, with the run's folder and the id of the run's process. It ends with that."""

import asyncio
import sys

from linesim.config.project import Project
from linesim.tui.app import Watch, show
from linesim.tui.local import LocalSource

folder, parent = sys.argv[1:]
sys.exit(asyncio.run(show(Watch(LocalSource(Project.find()), folder, int(parent)))))
