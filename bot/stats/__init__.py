"""Samples in, verdicts out. No IO."""
