"""Reading the settings from a file and flags. What is mistyped is refused, with the nearest right name."""

import difflib
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, get_args, get_origin

import msgspec
from msgspec import inspect

from spamd.errors import SpamdError
from spamd.settings.places import usual_file
from spamd.settings.root import Settings


def load(path: Path | None = None, flags: Mapping[str, Any] | None = None) -> Settings:
    """The settings in `path`, or else in the user's or the system's file, under the flags that were given."""
    file = path or usual_file()
    values = _read(Path(file)) if file else {}
    values.update({name: value for name, value in (flags or {}).items() if value is not None})
    return validate(values, Settings)


def validate[T: msgspec.Struct](values: Mapping[str, Any], table: type[T], prefix: str = "") -> T:
    """`values` as a `table`. Errors name the setting, after `prefix`."""
    try:
        return msgspec.convert(values, table)
    except msgspec.ValidationError as error:
        fault = _find_fault(values, table, prefix) or f"{prefix.rstrip('.') or 'settings'}: {error}"
        raise SpamdError(fault) from error


def nearest(wrong: str, right: Iterable[str]) -> str:
    """A suggestion with which to end an error."""
    matches = difflib.get_close_matches(wrong.lower(), list(right), n=1, cutoff=0)
    return f'; did you mean "{matches[0]}"?' if matches else ""


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SpamdError(f"cannot read the settings in {path}: {error.strerror}") from error
    except ValueError as error:
        raise SpamdError(f"{path} is not TOML in UTF-8: {error}") from error


def _find_fault(values: Mapping[str, Any], table: type[msgspec.Struct], prefix: str) -> str | None:
    fields = {field.name: field.type for field in msgspec.structs.fields(table)}
    for name, value in values.items():
        if name not in fields:
            return f'unknown setting "{prefix}{name}"{_nearest_setting(name, table, prefix)}'
        kind = fields[name]
        if isinstance(kind, type) and issubclass(kind, msgspec.Struct) and isinstance(value, dict):
            if fault := _find_fault(value, kind, f"{prefix}{name}."):
                return fault
            continue
        if inner := _table_in(kind):
            # The whole value is not shown, since a password may have been put into it by mistake.
            if not isinstance(value, list) or not all(isinstance(entry, dict) for entry in value):
                return f'setting "{prefix}{name}" is a list of tables; begin each with [[{prefix}{name}]]'
            for entry in value:
                if fault := _find_fault(entry, inner, f"{prefix}{name}."):
                    return fault
            continue
        try:
            msgspec.convert(value, kind)
        except msgspec.ValidationError as error:
            shown = "that" if "password" in name else repr(value)
            return f'setting "{prefix}{name}" cannot be {shown}: {_objection(value, kind, error)}'
    return None


def _table_in(kind: Any) -> type[msgspec.Struct] | None:
    """The class of the tables in a list of them."""
    inner = next(iter(get_args(kind)), None) if get_origin(kind) is tuple else None
    return inner if isinstance(inner, type) and issubclass(inner, msgspec.Struct) else None


def _nearest_setting(name: str, table: type[msgspec.Struct], prefix: str) -> str:
    """A right name in the wrong table is as common as a wrong name, so look through all tables first."""
    known = [prefix + field.name for field in msgspec.structs.fields(table)]
    if longer := [full for full in known if full.startswith(f"{prefix}{name.lower()}_")]:
        return nearest(prefix + name, longer)
    for field in msgspec.structs.fields(Settings):
        known.append(field.name)
        known += [f"{field.name}.{inner}" for inner in getattr(field.type, "__struct_fields__", ())]
    misplaced = [full for full in known if full.rpartition(".")[2] == name.lower()]
    return nearest(prefix + name, misplaced or known)


def _objection(value: object, kind: Any, error: msgspec.ValidationError) -> str:
    described = inspect.type_info(kind)
    if isinstance(described, inspect.Metadata):
        described = described.type
    if isinstance(described, inspect.LiteralType):
        choices = [str(choice) for choice in described.values]
        return f"it is one of {', '.join(choices)}{nearest(str(value), choices)}"
    if isinstance(described, inspect.BoolType):
        return "it is true or false, without quotes"
    return str(error).replace("Expected", "expected").replace(" | null", "")
