"""Attachments, by their declared types and names: programs, and programs dressed as documents."""

import unicodedata
from collections.abc import Iterator
from typing import Annotated

from spamd.plugin import Case, Message, Meta, Plugin, Points, Table

_MOST_ATTACHMENTS = 40
_PROGRAMS = frozenset(
    {"apk", "bat", "chm", "cmd", "com", "cpl", "exe", "hta", "jar", "js", "jse", "lnk", "msi", "msix"}
    | {"pif", "ps1", "reg", "scr", "vbe", "vbs", "wsf", "wsh", "xll"}
)
_PROGRAM_TYPES = frozenset(
    f"application/{name}"
    for name in ("x-msdownload", "x-msdos-program", "x-dosexec", "vnd.microsoft.portable-executable")
)
_DOCUMENTS = frozenset(
    {"csv", "doc", "docx", "gif", "jpeg", "jpg", "mp3", "mp4", "odt", "pdf", "png", "ppt", "pptx"}
    | {"rtf", "txt", "xls", "xlsx"}
)
_CARRIERS = frozenset({"htm", "html", "img", "iso", "svg", "vhd"})
"""No programs, but under a document's name they bring one, or a false log-in page."""
_RIGHT_TO_LEFT_OVERRIDE = "\u202e"

Weight = Annotated[float, Meta(ge=0, le=100)]


class Settings(Table, frozen=True):
    """Plugin: tell the model about attachments, and add points for dangerous ones."""

    executable: Annotated[Weight, Meta(description="Points for a program or a script.")] = 2.0
    disguised: Annotated[
        Weight, Meta(description="Points, in place of those, for a name such as invoice.pdf.exe.")
    ] = 5.0


class Attachments(Plugin[Settings]):
    table = Settings

    def terms(self, message: Message) -> list[str]:
        return [f"attachment:{sign}" for sign in _signs(message)]

    def adjust(self, case: Case) -> Points | None:
        signs = set(_signs(case.message))
        for sign, points in (
            ("disguised", self.settings.disguised),
            ("executable", self.settings.executable),
        ):
            if points and sign in signs:
                return Points(f"attachment {sign}", points)
        return None


def _signs(message: Message) -> Iterator[str]:
    # Images last, so that a crowd of inline ones hides nothing.
    attachments = sorted(message.content.attachments, key=lambda part: part.type.startswith("image/"))
    for kind, name, _ in attachments[:_MOST_ATTACHMENTS]:
        yield f"type:{kind}"
        name = name[-255:].lower()
        # Windows drops trailing dots and spaces, and padding hides the real extension from view.
        seen = "".join(char for char in name if unicodedata.category(char)[0] not in "CZ").rstrip(".")
        *inner, extension = seen.split(".")[1:] or [""]
        if extension:
            yield f"extension:{extension[:10]}"
        # A forwarded message is named after its subject, which may end in a domain.
        program = kind in _PROGRAM_TYPES or (extension in _PROGRAMS and not kind.startswith("message/"))
        if program:
            yield "executable"
        if double := bool(inner) and inner[-1] in _DOCUMENTS:
            yield "double-extension"
        if (program or extension in _CARRIERS) and (double or _RIGHT_TO_LEFT_OVERRIDE in name):
            yield "disguised"
