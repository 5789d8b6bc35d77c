"""What a run leaves: masses, their fusion, and its files. Nothing here loads torch."""
