"""`DataLoader`: torch samples, seeds, starts the workers and pins, and we fetch the batches."""
