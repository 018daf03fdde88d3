"""An SMTP and LMTP client that sends exactly what it is told to, which smtplib does not."""

import re

from tests.servers.listening import connect


def crlf(message):
    return re.sub(rb"\r?\n", b"\r\n", message)


def on_the_wire(message):
    return (b"\n" + crlf(message)).replace(b"\n.", b"\n..")[1:] + b".\r\n"


class Client:
    def __init__(self, address, hello="EHLO", source=None):
        self._use(connect(address, source))
        self.lmtp = hello == "LHLO"
        self.greeting = self.reply()
        if hello and self.greeting.startswith("220"):
            self.hello(hello)

    def hello(self, verb="EHLO"):
        self.extensions = [line[4:] for line in self.say(f"{verb} client.test").splitlines()[1:]]

    def start_tls(self, context):
        self._use(context.wrap_socket(self.sock, server_hostname="localhost"))

    def write(self, data):
        self.sock.sendall(data if isinstance(data, bytes) else data.encode(errors="surrogateescape"))

    def reply(self):
        """The next reply, or "" once the server has hung up."""
        lines = [self._file.readline()]
        while lines[-1][3:4] == b"-":
            lines.append(self._file.readline())
        return b"".join(lines).decode().strip()

    def say(self, command):
        self.write(command + "\r\n")
        return self.reply()

    def codes(self, *commands):
        """Send the commands in one write, and return the codes of their replies."""
        self.write("".join(command + "\r\n" for command in commands))
        return [self.reply()[:3] for _ in commands]

    def begin(self, *recipients, sender="s@example.org", ahead=""):
        """The codes for the recipients."""
        rcpts = (f"RCPT TO:<{each}>" for each in recipients or ["a@t.test"])
        commands = [f"MAIL FROM:<{sender}>", *rcpts]
        self.write("".join(command + "\r\n" for command in commands) + ahead)
        to_sender, *codes = (self.reply()[:3] for _ in commands)
        return codes if to_sender == "250" else [to_sender] * len(codes)

    def data(self, wire, replies=1):
        assert self.say("DATA").startswith("354")
        self.write(wire)
        return [self.reply()[:3] for _ in range(replies)]

    def send(self, message, *recipients, sender="s@example.org"):
        """The final code for each recipient. Like Postfix, it sends DATA without waiting."""
        codes = self.begin(*recipients, sender=sender, ahead="DATA\r\n")
        accepted, to_data = codes.count("250"), self.reply()[:3]
        if to_data == "354":
            self.write(on_the_wire(message))
            finals = [self.reply()[:3] for _ in range(accepted if self.lmtp else 1)] * accepted
        else:
            finals = [to_data] * accepted
            self.say("RSET")
        return [finals.pop(0) if code == "250" else code for code in codes]

    def close(self):
        self._file.close()
        self.sock.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _use(self, sock):
        self.sock, self._file = sock, sock.makefile("rb")
