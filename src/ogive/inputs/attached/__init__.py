"""The masks, weights and labels of data in files, when those are columns or other files.

They are attached to the samples, whose slabs then carry them.
"""
