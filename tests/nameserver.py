"""A DNS server on loopback, so that no test asks the machine's own resolver.

with Nameserver({"example.org": ['TXT "v=spf1 -all"', "A 192.0.2.1"]}) as nameserver:
    settings = {"dns": {"servers": [nameserver.address]}, "plugins": {"authentication": {"verify": True}}}
"""

import contextlib
import socketserver
import threading

import dns.message
import dns.query
import dns.rcode
import dns.rdatatype
import dns.rrset

SILENT, FAILING = "SILENT", "FAILING"
"""In place of a record: the name gets no answer, or SERVFAIL. Under the name "*", that is so for all."""


def txt(text):
    """A TXT record of any length."""
    return "TXT " + " ".join(f'"{text[at : at + 250]}"' for at in range(0, len(text), 250))


class Nameserver:
    def __init__(self, zone=(), ttl=300, port=0):
        self.zone = dict(zone)
        """Records by name, in the form of a zone file. It may be changed at any time."""
        self.asked = []
        """The name and type of each query."""
        self._ttl = ttl
        self._servers = self._bind(port)
        self.port = self._servers[0].server_address[1]
        self.address = f"127.0.0.1:{self.port}"

    def __enter__(self):
        for server in self._servers:
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def _bind(self, port):
        tcp = socketserver.TCPServer(("127.0.0.1", port), lambda connection, *_: self._over_tcp(connection))
        try:
            return tcp, socketserver.UDPServer(
                tcp.server_address, lambda it, peer, _: self._over_udp(*it, peer)
            )
        except OSError:
            tcp.server_close()
            if port:
                raise
            return self._bind(0)

    def _over_udp(self, data, sock, peer):
        query = dns.message.from_wire(data)
        if response := self._respond(query):
            sock.sendto(response.to_wire(max_size=max(query.payload, 512), prefer_truncation=True), peer)

    def _over_tcp(self, connection):
        with contextlib.suppress(EOFError):
            if response := self._respond(dns.query.receive_tcp(connection)[0]):
                dns.query.send_tcp(connection, response.to_wire(max_size=65535))

    def _respond(self, query):
        (question,) = query.question
        name, kind = (
            question.name.to_text(omit_final_dot=True).lower(),
            dns.rdatatype.to_text(question.rdtype),
        )
        self.asked.append((name, kind))
        response = dns.message.make_response(query, recursion_available=True)
        for _ in range(10):
            records = self.zone.get("*") or self.zone.get(name)
            if records is None:
                response.set_rcode(dns.rcode.NXDOMAIN)
                break
            found = {}
            for record in records:
                found.setdefault(record.split()[0], []).append(record.partition(" ")[2])
            if SILENT in found and kind not in found:
                return None
            if FAILING in found:
                response.set_rcode(dns.rcode.SERVFAIL)
                break
            given = "CNAME" if "CNAME" in found else kind
            if given in found:
                texts = [it if given in ("A", "AAAA", "TXT") else it.rstrip(".") + "." for it in found[given]]
                response.answer.append(dns.rrset.from_text(name + ".", self._ttl, "IN", given, *texts))
            if given != "CNAME":
                break
            name = found["CNAME"][0].lower().rstrip(".")
        return response
