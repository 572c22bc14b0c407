"""The public calls: `summarize`, `quantile`, `median`, `Meter`, and the rule of pruning."""
