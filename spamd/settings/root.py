"""The top-level settings. Those that have a flag bear its name."""

from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from spamd.errors import SpamdError
from spamd.settings import places
from spamd.settings.dns import Dns
from spamd.settings.folders import Folders
from spamd.settings.imap import Imap, check_together
from spamd.settings.network import Network, RspamdAccess
from spamd.settings.site import OwnSite
from spamd.settings.tables import (
    Campaigns,
    Dashboard,
    Digest,
    HistoryTable,
    Learning,
    Table,
    Tagging,
    Watching,
)


class Settings(Table, frozen=True):
    """Settings of spamd. Each is shown with its default, or with an example where it has none.
    An address is HOST:PORT, or the path of a Unix socket."""

    state: Annotated[
        str,
        Meta(
            description="The folder for the state. Unset, it is spamd-3lm under $XDG_STATE_HOME or "
            "~/.local/state.",
            examples=["/var/lib/spamd-3lm"],
        ),
    ] = ""
    database: Annotated[
        str,
        Meta(
            description="A PostgreSQL URL, for several hosts that share one model. Unset, the state is an "
            "SQLite file in the state folder.",
            examples=["postgresql://spamd@db.example.org/spamd"],
        ),
    ] = ""
    maildir: Annotated[
        str,
        Meta(
            description="One mailbox, or a template with {user} and perhaps {domain} for a tree of them. "
            "Unset and with no relay, it is Maildir in the state folder.",
            examples=["/var/vmail/{domain}/{user}/Maildir"],
        ),
    ] = ""
    mode: Annotated[
        Literal["filter", "observe"],
        Meta(
            description='"observe" is for a trial beside another filter: it learns and adds X-3LM-Status, '
            "but removes, moves and refuses nothing."
        ),
    ] = "filter"
    listen: Annotated[str, Meta(description='The address of the SMTP proxy, or "" for none.')] = (
        "127.0.0.1:10024"
    )
    relay: Annotated[
        str,
        Meta(
            description="The next hop: smtp://HOST:PORT, lmtp://HOST:PORT, or either with the path of a Unix "
            'socket (lmtp:///run/dovecot/lmtp). Unset or "local", mail is delivered into the Maildir.',
            examples=["lmtp://127.0.0.1:24"],
        ),
    ] = ""
    lmtp: Annotated[str, Meta(description="The address of the LMTP proxy.", examples=["127.0.0.1:10026"])] = (
        ""
    )
    milter: Annotated[str, Meta(description="The address of the milter.", examples=["127.0.0.1:10027"])] = ""
    spamc: Annotated[
        str, Meta(description="The address for spamc, Exim and their like.", examples=["127.0.0.1:783"])
    ] = ""
    web: Annotated[
        str,
        Meta(description="The address of the page, the API and the metrics.", examples=["127.0.0.1:10080"]),
    ] = ""
    workers: Annotated[int, Meta(ge=1, le=256, description="How many processes judge mail.")] = 1
    learning: Learning = field(default_factory=Learning)
    tagging: Tagging = field(default_factory=Tagging)
    folders: Folders = field(default_factory=Folders)
    watching: Watching = field(default_factory=Watching)
    network: Network = field(default_factory=Network)
    history: HistoryTable = field(default_factory=HistoryTable)
    dashboard: Dashboard = field(default_factory=Dashboard)
    rspamd: RspamdAccess = field(default_factory=RspamdAccess)
    campaigns: Campaigns = field(default_factory=Campaigns)
    digest: Digest = field(default_factory=Digest)
    site: OwnSite = field(default_factory=OwnSite)
    dns: Dns = field(default_factory=Dns)
    imap: tuple[Imap, ...] = ()
    plugins: dict[str, dict[str, Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_together(self.imap, self.maildir)
        if self.digest.every != "never" and not self.history.keep_days:
            raise SpamdError('a digest lists subjects, so it needs "history.keep_days" above 0')

    @property
    def state_folder(self) -> Path:
        return Path(places.state_folder(self.state))

    @property
    def delivers_locally(self) -> bool:
        return self.relay in ("", "local")

    @property
    def mail_template(self) -> str:
        """Where the mailboxes are, or "" for a relay that knows of none."""
        if self.maildir:
            return str(Path(self.maildir).expanduser())
        return str(self.state_folder / "Maildir") if self.delivers_locally else ""
