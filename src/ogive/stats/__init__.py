"""Plans, their tallies, and `Stats`."""
