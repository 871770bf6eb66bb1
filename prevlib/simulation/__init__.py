"""Measuring error and coverage by sampling again and again from a known population."""
