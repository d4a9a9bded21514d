"""`--explain`: retries a broken call under other conditions, to find out why it broke."""
