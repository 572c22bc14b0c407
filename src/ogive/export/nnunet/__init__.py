"""`dataset_fingerprint.json` of a dataset in nnU-Net's raw format."""
