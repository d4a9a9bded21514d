"""`explore`: walks a keypad menu, one path in each call."""
