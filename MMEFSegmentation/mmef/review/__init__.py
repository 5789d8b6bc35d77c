"""Result -> where to look, and whether the case needs review. Nothing here loads torch."""
