"""Servers, tools and helpers that the tests and the benchmarks share."""
