"""The `[tagging]` table."""

from typing import Annotated

from msgspec import Meta

from spamd.settings.table import Table
from spamd.verdict import REQUIRED


class Tagging(Table, frozen=True):
    """What is done with a verdict, besides adding the headers."""

    caution: Annotated[
        float,
        Meta(
            ge=-5,
            le=20,
            description="Points taken off every score. More misfiles less ham, and misses more spam.",
        ),
    ] = 0.0
    subject_tag: Annotated[
        str,
        Meta(
            pattern=r"\A[ -~]{0,40}\Z",
            description="ASCII text put before the subject of spam. This breaks the sender's DKIM signature.",
            examples=["[SPAM]"],
        ),
    ] = ""
    refuse_above: (
        Annotated[
            float,
            Meta(
                ge=REQUIRED,
                description="Refuse mail that scores above this at SMTP time. Unset, nothing is refused. "
                "Use it only before the queue: behind the queue, a refusal becomes a bounce.",
                examples=[15.0],
            ),
        ]
        | None
    ) = None
