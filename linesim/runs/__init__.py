"""Plans and carries out many calls."""
