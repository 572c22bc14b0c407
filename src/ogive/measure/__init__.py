"""`summarize`, `quantile` and `median`: choose the source, the plans and the runner."""
