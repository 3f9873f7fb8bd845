"""Runs a system in this process, in subprocesses, as a command or on a cluster, and isolates its failures."""
