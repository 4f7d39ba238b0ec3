import os

# Importing Albumentations would ask PyPI for updates.
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
