"""Crops, flips, resizes and warps. Each moves masks, boxes and keypoints with the image."""
