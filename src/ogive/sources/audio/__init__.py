"""Audio. libsndfile decodes it, once a module for each container has found it complete."""
