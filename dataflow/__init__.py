"""A fast image data loader for training vision models."""
