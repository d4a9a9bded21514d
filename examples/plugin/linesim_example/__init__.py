"""An example linesim plugin, with one judge and one transport."""
