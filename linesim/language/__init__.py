"""Words and values in text: how they are compared, and how they are read aloud."""
