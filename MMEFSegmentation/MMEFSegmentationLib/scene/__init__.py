"""Scene nodes <-> the engine's images and Results. No widget is in here."""
