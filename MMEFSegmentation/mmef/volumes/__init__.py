"""Files or images -> checked volumes on the model's grid. Arrays are indexed (z, y, x)."""
