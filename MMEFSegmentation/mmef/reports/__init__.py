"""Self-contained pages to read in a browser. They run no script and fetch nothing."""
