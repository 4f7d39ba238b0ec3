"""What runs a loader's tasks: the caller, threads, processes or Ray's actors."""
