"""All of `.cache()`: its keys, its reader, and its stores in memory and on disk."""
