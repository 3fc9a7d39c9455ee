import ast
from collections import Counter

from commands import ROOT

SOURCES = [
    file
    for top in ("pomdpcls", "models", "solvers")
    for file in (ROOT / top).rglob("*.py")
    if file.resolve() == file  # not through the two links
]


def test_no_class_name_has_two_meanings():
    nodes = (node for file in SOURCES for node in ast.walk(ast.parse(file.read_bytes())))
    names = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert len(names) > 50 and [name for name, count in names.items() if count > 1] == []
