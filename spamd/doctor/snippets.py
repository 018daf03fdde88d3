"""Lines for Postfix and Dovecot, as doctor's cures, `spamd setup` and the set-up pages give them."""

LMTP_HOP = {"lmtp_send_xforward_command": "yes", "lmtp_line_length_limit": "0"}
"""For Postfix's main.cf, besides the transport: pass on the client's address, and fold no line."""

OPEN_JUNK = "search -A mailbox {junk} uid 1"
"""For doveadm. Dovecot makes an `auto` folder on disk only when it is first opened."""


def junk_mailbox(namespace: str = "inbox", junk: str = "Junk") -> str:
    """For Dovecot 2.3 and 2.4: every user has a Junk folder, and sees it."""
    return f"""\
namespace {namespace} {{
  inbox = yes
  mailbox {junk} {{
    auto = subscribe
    special_use = \\Junk
  }}
}}
"""


def master_login(version: str, passwords: object, separator: str = "*", look_up: bool = True) -> str:
    """For Dovecot: the users in the file `passwords` may log in as anyone; with `look_up`, who exists."""
    name, path = ("", "args") if version == "2.3" else ("spamd-3lm ", "passwd_file_path")
    lines = ["driver = passwd-file", f"{path} = {passwords}", "master = yes"]
    inner = "".join(f"  {line}\n" for line in lines + ["result_success = continue"] * look_up)
    return f"auth_master_user_separator = {separator}\npassdb {name}{{\n{inner}}}\n"


def local_imap(version: str, port: int) -> str:
    """For Dovecot: IMAP on loopback, where it is otherwise served only with TLS or on other addresses."""
    return f"""\
service imap-login {{
  inet_listener spamd-3lm {{
    {"address" if version == "2.3" else "listen"} = 127.0.0.1
    port = {port}
  }}
}}
"""
