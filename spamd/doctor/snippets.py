"""Lines for Postfix and Dovecot, as doctor's cures, `spamd setup` and the set-up pages give them."""

LMTP_HOP = {"lmtp_send_xforward_command": "yes", "lmtp_line_length_limit": "0"}
"""For Postfix's main.cf, besides the transport: pass on the client's address, and fold no line."""

OPEN_JUNK = "search -A mailbox {junk} uid 1"
"""For doveadm. Dovecot makes an `auto` folder on disk only when it is first opened."""

MAKE_JUNK = "doveadm mailbox create -s -u USER {junk}"
"""This makes the folder and subscribes to it, whether or not the settings name it."""

JUNK_SIEVE = """\
require ["fileinto", "mailbox", "envelope", "subaddress"];
if allof (header :is "X-Spam-Flag" "YES", not envelope :user :is "to" ["pop"]) {
  fileinto :create "Junk";
}
"""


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


def sieve_config(version: str, path: str = "/etc/dovecot/junk.sieve") -> str:
    """The rule runs after the user's own, and only if those left the message for the Inbox by default."""
    if version == "2.3":
        lines = "protocol lmtp {\n  mail_plugins = $mail_plugins sieve\n}\n"
        lines += f"plugin {{\n  sieve_after = {path}\n}}\n"
    else:
        lines = "protocol lmtp {\n  mail_plugins {\n    sieve = yes\n  }\n}\n"
        lines += f"sieve_script junk {{\n  type = after\n  path = {path}\n}}\n"
    return lines + "lda_mailbox_autosubscribe = yes\n"


def username_format(version: str) -> str:
    """For system users, whose names have no domain."""
    return f"auth_username_format = {'%Ln' if version == '2.3' else '%{user | username | lower}'}\n"
