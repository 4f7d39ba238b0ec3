"""This machine: its cores, memory, shared memory and file locks."""
