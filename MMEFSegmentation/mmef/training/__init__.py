"""Labelled cases and a recipe -> a model file."""
