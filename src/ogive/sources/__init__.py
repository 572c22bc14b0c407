"""Files as data: finding them, a reader for each format, and `Dataset`."""
