"""Servers, stand-ins and meters that both the tests and the benchmarks use."""
