"""A run as one HTML page. Python words it as plain data, and the scripts in assets/ draw that."""
