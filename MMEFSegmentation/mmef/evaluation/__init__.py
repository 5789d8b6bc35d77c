"""Judging a model against labelled cases."""
