"""Refusing input that would give a confident, wrong result. The card says what is expected."""
