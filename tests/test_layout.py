"""The shape of the source. The direction of imports between folders is import-linter's job."""

import collections
import graphlib

import grimp

UPWARDS = ("dataflow.preview", "dataflow.config")  # From `Dataset.preview` and `to_yaml`.
GRAPH = grimp.build_graph("dataflow", cache_dir=None)


def test_imports_form_no_circle_even_inside_functions():
    imports = {module: GRAPH.find_modules_directly_imported_by(module) for module in GRAPH.modules}
    imports["dataflow.dataset"] = {
        m for m in imports["dataflow.dataset"] if not m.startswith(UPWARDS)
    }
    assert "dataflow.ops.base" in graphlib.TopologicalSorter(imports).static_order()


def test_no_folder_has_more_than_twenty_modules():
    counts = collections.Counter(module.rpartition(".")[0] for module in GRAPH.modules)
    assert 10 < max(counts.values()) <= 20, counts.most_common(1)
