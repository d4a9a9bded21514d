"""Ways to reach an agent, all behind `connection.Connection`, and the reader of its log."""
