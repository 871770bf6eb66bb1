"""Benchmarks against other tools. See the manual's page on performance."""
