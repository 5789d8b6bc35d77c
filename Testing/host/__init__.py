"""Runs the Slicer module without the desktop application.

The scene, the logics, `slicer.util` and the slice rendering are Slicer's own, from the slicer-core
wheel. Qt, CTK and the application object are stand-ins.
"""
