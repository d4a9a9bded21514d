"""`margin`: finds the worst line on which each golden still holds."""
