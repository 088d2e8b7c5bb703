"""Samplers, their tuning, the choice among them, and the rule for when to stop."""
