"""Writes config.example.toml from the descriptions on the fields: `python -m spamd.settings.example`."""

import json
import textwrap
from collections.abc import Iterator

import msgspec
from msgspec import inspect

from spamd.settings.plugins import bundled_tables
from spamd.settings.root import Settings


def example() -> str:
    """Every setting, described and commented out."""
    lines = list(describe(Settings))
    for name, table in bundled_tables().items():
        lines += describe(table, f"plugins.{name}")
    return "\n".join(lines)


def describe(table: type[msgspec.Struct], name: str = "") -> Iterator[str]:
    yield _comment(table.__doc__ or "")
    # A plugin's table, or one of an array, turns something on even when it is empty.
    yield f"{'#' if name.startswith(('plugins.', '[')) else ''}[{name}]\n" if name else ""
    for field in msgspec.structs.fields(table):
        kind = inspect.type_info(field.type)
        if isinstance(kind, inspect.UnionType):
            kind = kind.types[0]
        if isinstance(kind, inspect.StructType):
            yield from describe(kind.cls, field.name)
        elif isinstance(kind, inspect.VarTupleType) and isinstance(kind.item_type, inspect.StructType):
            yield from describe(kind.item_type.cls, f"[{name}.{field.name}]" if name else f"[{field.name}]")
        elif isinstance(kind, inspect.Metadata) and kind.extra_json_schema:
            about = kind.extra_json_schema
            default = field.default_factory() if field.default is msgspec.NODEFAULT else field.default
            yield _comment(about["description"])
            yield f"#{field.name} = {_toml(about.get('examples', [default])[0])}\n"


def _comment(text: str) -> str:
    return textwrap.fill(" ".join(text.split()), 100, initial_indent="# ", subsequent_indent="# ")


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)


if __name__ == "__main__":
    print(example(), end="")
