"""A model is data: one file with a card and weights. Nothing here loads torch."""
