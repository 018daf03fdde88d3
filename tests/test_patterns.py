"""Before Python 3.11.5, `(?:ab?c)*+` keeps what a failed round has read. `(?>ab?c)*+` is right in all."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]])*\]|\(\?>|\(|\)(?:(?:[*+?]|\{[\d,]+\})\+)?", re.DOTALL)


def is_unsafe(pattern):
    """Whether it repeats a group possessively that is not atomic."""
    opened = []
    for token in _TOKEN.findall(pattern):
        if token[0] == "(":
            opened.append(token)
        elif token[0] == ")" and (opened.pop() if opened else "(") == "(" and token != ")":
            return True
    return False


@pytest.mark.parametrize(
    ("pattern", "unsafe"),
    [(r"(?:ab?c)*+", True), (r"(?>a(b){2,}+)*+", True), (r"(?>[(]\(b)++", False), (r"(?:a*+)*", False)],
)
def test_the_check_knows_an_unsafe_pattern(pattern, unsafe):
    assert is_unsafe(pattern) == unsafe


def test_a_group_that_is_repeated_possessively_is_atomic():
    paths = [*ROOT.glob("spamd/**/*.py"), *ROOT.glob("plugins/**/*.py")]
    nodes = (node for path in paths for node in ast.walk(ast.parse(path.read_bytes())))
    texts = [node.value for node in nodes if isinstance(node, ast.Constant)]
    texts = [text.decode("latin-1") if isinstance(text, bytes) else text for text in texts]
    assert any("(?>" in str(text) for text in texts)
    assert [text for text in texts if isinstance(text, str) and is_unsafe(text)] == []
