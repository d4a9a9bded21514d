"""Files that people write: decoded however they were saved, and refused with a file, a line and a cure."""
