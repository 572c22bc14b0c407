"""The statistics, the plans that compute them, and `Stats`, which holds the results."""
