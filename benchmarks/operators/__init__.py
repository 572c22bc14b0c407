"""Single operators beside DALI, with a module for each family."""
