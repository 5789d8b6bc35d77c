"""Running the networks in another process, so that the caller needs no torch and stays live."""
