"""Works on stored runs: compares, judges again, promotes, prunes and recovers them."""
