"""Measuring the input checks: what they catch, what they refuse wrongly, and how long they take."""
