"""The page that `ogive stats --html` writes."""
