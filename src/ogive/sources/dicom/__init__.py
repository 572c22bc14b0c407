"""DICOM, through pydicom: finding files, parsing headers, sorting series and decoding slices."""
