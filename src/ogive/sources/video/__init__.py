"""Video. The container is checked for completeness, and PyAV decodes the frames."""
