import os
import subprocess
import sys
import threading
import types
from functools import partial

import numpy as np
import pytest

from dataflow import ops
from dataflow.plan.caching.fingerprint import Opaque, fingerprint
from tests.support.pipelines import script

# Each defines `f`, and changes its meaning with N.
SOURCES = [
    "f = lambda x: x + N",
    "f = lambda x, n=N: x + n",
    "f = lambda x, *, n=N: x + n",
    "f = (lambda n: lambda x: x + n)(N)",
    "n = N\nf = lambda x: [y + n for y in x]",
    "def g(x): return g(x - N)\nf = lambda x: g(x)",
    "import functools\n@functools.cache\ndef g(x): return N\nf = lambda x: g(x)",
    "import functools\nf = functools.partial(max, N)",
    "import numpy as np\nt = np.zeros(5000); t[2500] = N\nf = lambda x: t[x]",
    "import numpy as np\nf = [np.sin, np.cos][N - 1]",
    "import numpy as np\nf = np.vectorize(lambda x: x + N)",
    "import re, pathlib\nf = re.compile('N'), pathlib.Path('a')",
    "s = {'a', 'b', 'N'}\nf = lambda x: x in s",
    "class A:\n def g(self): return N\nclass B(A):\n def __call__(self): return self.g()\nf = B()",
    "class A:\n n = N\n @property\n def g(self): return self.n\nf = A()",
    "class A:\n def g(self): return self.n\na = A(); a.n = N; a.me = a\nf = a.g",
    "import dataclasses\n@dataclasses.dataclass\nclass A:\n n: int = 0\nf = A(N)",
    "import enum\nclass E(enum.Enum):\n A = N\nf = lambda: E.A",
    "import collections\nf = collections.namedtuple('P', 'x')(N)",
    "import types\nm = types.ModuleType('mine'); m.g = lambda: N\nf = lambda: m.g()",
    "from dataflow import ops\nf = ops.Normalize(0.5, 0.2500000N)",
]


def defined(source, number, monkeypatch):
    module = types.ModuleType("users_module")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(source.replace("N", str(number)), vars(module))
    return module.f


@pytest.mark.parametrize("source", SOURCES)
def test_it_follows_what_a_callable_does(source, monkeypatch):
    source = source.replace("ops.Normalize", "getattr(ops, 'normalize'.title())")
    first, moved, other = (
        fingerprint([defined(text, number, monkeypatch)])
        for text, number in [(source, 1), (f"\n\n{source}", 1), (source, 2)]
    )
    assert first == moved != other


@pytest.mark.parametrize(
    "body",
    [
        "import own.tools; return own.tools.g()",
        "import own.tools as t; return t.g()",
        "from own.tools import g; return g()",
        "from own import tools; return tools.g()",
        "from .tools import g; return g()",
        "from . import tools; import absent_module, tabnanny; return tools.g()",
    ],
)
def test_it_follows_imports_in_a_function_that_has_not_run(body, tmp_path, monkeypatch):
    (tmp_path / "own").mkdir()
    (tmp_path / "own" / "__init__.py").write_text(f"def f(): {body}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    keys = []
    for number in 1, 1, 2:
        (tmp_path / "own" / "tools.py").write_text(f"def g(): return {number}")
        keys += [fingerprint([__import__("own").f]) for _ in range(2)]
        (tmp_path / "own" / "tools.py").write_text("def g(): return 'edited since the import'")
        assert fingerprint([sys.modules["own"].f]) != keys[-1]
        del sys.modules["own"], sys.modules["own.tools"]
    assert len(set(keys[:4])) == 1 and keys[0] != keys[4]
    assert "tabnanny" not in sys.modules  # Libraries are not imported.


def test_values_that_only_look_alike_differ():
    values = [1, 1.0, True, "1", b"1", [1], (1,), [[1], 2], [[1, 2]], np.int64(1), np.ones(1, "i8")]
    assert len({fingerprint([value]) for value in values}) == len(values)


def test_using_an_op_does_not_change_it():
    op = ops.Compose([ops.Resize(4), ops.Normalize(0.5, 0.5), partial(np.add, 1)])
    before = fingerprint([op])
    op(np.zeros((8, 8, 3), np.uint8))
    assert fingerprint([op]) == before


def test_moving_one_of_our_classes_or_functions_changes_no_key(monkeypatch):
    values = [ops.Resize(8), ops.modes, ops.Size(2, 3)]
    before = fingerprint(values)
    monkeypatch.setattr(ops.Resize, "__module__", "dataflow.ops.elsewhere")
    monkeypatch.setattr(ops.Size, "__module__", "dataflow.elsewhere")
    monkeypatch.setitem(ops.modes.__globals__, "__name__", "dataflow.elsewhere")
    assert fingerprint(values) == before != fingerprint([ops.Resize(9), *values[1:]])


def test_it_is_the_same_in_every_process(tmp_path):
    text = """
        from dataflow.plan.caching.fingerprint import fingerprint
        names = set("abcdefgh")
        print(fingerprint([lambda x: x in names or x in {"i", "j", "k"}]))
    """
    command = script(tmp_path, text)
    one, other = (
        subprocess.check_output(command, env={**os.environ, "PYTHONHASHSEED": n}) for n in "12"
    )
    assert one == other


def test_objects_that_all_refer_to_each_other_are_added_once():
    def web(size):
        nodes = [types.SimpleNamespace() for _ in range(size)]
        for node in nodes:
            node.others = list(nodes)
        return fingerprint([nodes])

    assert web(20) == web(20) != web(19)


def test_what_cannot_be_looked_into_is_named():
    lock = threading.Lock()
    with pytest.raises(Opaque, match="lock"):
        fingerprint([lambda: lock])


def test_a_librarys_namespace_package_counts_by_its_name(tmp_path, monkeypatch):
    (tmp_path / "vendor").mkdir()
    (tmp_path / "vendor" / "heavy.py").write_text("raise RuntimeError")
    monkeypatch.syspath_prepend(tmp_path)

    def function():
        import vendor.heavy

        return vendor.heavy

    monkeypatch.setattr("dataflow.plan.caching.fingerprint._library_folders", lambda: str(tmp_path))
    fingerprint([function])
    assert "vendor" not in sys.modules
