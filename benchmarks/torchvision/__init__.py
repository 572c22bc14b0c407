"""torchvision programs, beside torchvision. They run in an environment of their own."""
