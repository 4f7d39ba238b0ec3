"""The pipelines whose batches differ on purpose from a release's, and how to undo that."""

import dataclasses

import dataflow as df
from dataflow.plan.node import rewrite

# In 0.1.0, a row-wise step below mix, concat or repeat changed their orders, and chained zips
# shuffled alike. Today's code keeps those rules, to finish the epochs of that release's states.
_REORDERED = (
    *("repeat", "mix", "concat of shuffled maps", "chained zips"),
    *("mix of maps", "mix of shuffled maps", "repeat of a map", "repeat of a mix"),
)
# In 0.1.0, the row that stood in for a rank's empty batch was not marked by `_valid`.
_UNMARKED = ("filter on pixels", "ranks, filter on pixels", "on_error skip, ranks")


def with_released_order(release, name, dataset):
    if release.name != "0.1.0" or name.partition(",")[0] not in _REORDERED:
        return dataset
    node = dataset.node if isinstance(dataset, df.Dataset) else dataset
    return df.Dataset(rewrite(node, lambda node: dataclasses.replace(node, _order_version=1)))


def added_columns(release, name):
    return ("_valid",) if release.name == "0.1.0" and name in _UNMARKED else ()
