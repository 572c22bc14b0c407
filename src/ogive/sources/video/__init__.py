"""Video. PyAV decodes it, once its container has been found complete."""
