"""Writing statistics into the files that other projects read."""
