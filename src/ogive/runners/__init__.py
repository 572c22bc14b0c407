"""Running one pass of some plans over a source of blocks."""
