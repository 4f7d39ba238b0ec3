"""How programs and batches pass between processes: slots, and pickles with shared buffers."""
