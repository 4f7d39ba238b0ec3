"""The training and evaluation recipes, as each library is meant to run them.

Every stream yields float32 CHW batches for ever. Peers never meet the end of an epoch, which would
cost them more on a small folder than on a real dataset.
"""

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)
BATCH = 32
