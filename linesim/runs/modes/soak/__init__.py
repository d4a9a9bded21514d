"""`soak`: places the same cases again and again, each with a new seed, and judges how often they fail."""
