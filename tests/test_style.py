"""The rules of CONTRIBUTING.md that no linter checks."""

import ast
from pathlib import Path

import linesim

PACKAGE = Path(linesim.__file__).parent
TREES = {path.relative_to(PACKAGE).as_posix(): ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}


def places(matches):
    return [
        f"{name}:{node.lineno}" for name, tree in TREES.items() for node in ast.walk(tree) if matches(node)
    ]


def test_every_module_and_public_class_has_a_docstring():
    public = {node for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef)}
    assert [name for name, tree in TREES.items() if not ast.get_docstring(tree)] == []
    assert places(lambda node: node in public and node.name[0] != "_" and not ast.get_docstring(node)) == []


def test_nothing_is_multiplied_by_a_condition():
    def is_condition(node):
        is_bool_call = isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("bool", "any", "all")
        is_negation = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)
        return is_bool_call or is_negation or isinstance(node, ast.Compare | ast.BoolOp)

    def is_text_or_list(node):
        return isinstance(node, ast.JoinedStr | ast.List) or isinstance(getattr(node, "value", None), str)

    def matches(node):
        is_product = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult)
        return is_product and is_text_or_list(node.left) and is_condition(node.right)

    assert places(matches) == []


def test_only_the_runners_session_asks_for_a_phone():
    asking = places(lambda node: isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "phone")
    above_media = {
        place.partition(":")[0] for place in asking if not place.startswith(("media/", "cluster/"))
    }
    assert above_media == {"runs/call.py"}
