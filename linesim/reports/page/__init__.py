"""Shows a run as one HTML page. Python prepares plain data, and the scripts in assets/ draw it."""
