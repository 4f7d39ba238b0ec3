"""What timm, open_clip and Hugging Face compute, as ops. None of them is imported here."""
