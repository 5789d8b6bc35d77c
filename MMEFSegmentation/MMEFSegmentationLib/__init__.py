"""The Slicer side: scene <-> Result, overlays, the worker and the panel. It never loads torch."""
