"""Audio. Each container's module checks that a file is complete, and libsndfile decodes it."""
