"""How ops run: the lazy image, its targets and its samplers. Nothing here is public."""
