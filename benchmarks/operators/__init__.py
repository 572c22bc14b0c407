"""Single operators and readers beside DALI, with a module for each family."""
