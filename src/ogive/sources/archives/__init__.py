"""Tar and zip archives as folders. Nothing is unpacked to disk."""
