"""solve(): from a name and data to a certified solution."""
