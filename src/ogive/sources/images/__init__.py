"""Images and rasters: a decoder for each format, and the colour rules that they share."""
