"""Reads a suite's configs with the suite's own lit, and runs tests that need Python."""
