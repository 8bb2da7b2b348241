"""Runs the benchmarks, and turns their results into verdicts, tables and a chart."""
