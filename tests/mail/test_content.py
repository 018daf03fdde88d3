import base64
import gzip
import subprocess

import pytest

from spamd.mail.message import Message
from tests.mail.test_message import multipart, single, text_of


def html(source):
    return single(source.encode(), "text/html; charset=utf-8")


def attached(data, kind):
    return single(base64.encodebytes(data), kind, "base64")


PLAIN = single(b"decoy")
EVENT = single(
    b"BEGIN:VCALENDAR\r\nBEGIN:VEVENT\r\nUID:1\r\nSUMMARY;LANGUAGE=en:Tea\\, at four\r\n"
    b'DESCRIPTION;ALTREP="cid:a":Bring a\\ncu\r\n p\r\nEND:VEVENT\r\nEND:VCALENDAR',
    "text/calendar; method=REQUEST",
)
PICTURE = attached(b"GIF89a", "image/gif")


@pytest.mark.parametrize(
    ("alternatives", "text"),
    [
        ((PLAIN, html("shown"), EVENT), "shown Tea, at four Bring a cup"),
        ((single(b"shown"), EVENT), "shown Tea, at four Bring a cup"),
        ((EVENT,), "Tea, at four Bring a cup"),
        ((PLAIN, html("shown"), single(b"decoy", "text/x-other")), "shown"),
        ((single(b"shown"), single(b"decoy", "text/x-amp-html")), "shown"),
        ((html("shown"), PLAIN), "shown"),
        ((html("decoy"), html("shown")), "shown"),
        ((single(b"shown", "text/enriched"),), "shown"),
        ((PLAIN, html("<img src=//a.test/p.png>")), ""),
        ((PLAIN, multipart(html("<img src=cid:a>"), PICTURE, kind="related").replace(b"cut", b"cut2")), ""),
    ],
)
def test_the_alternative_that_clients_show_is_read_with_the_event(alternatives, text):
    assert text_of(multipart(*alternatives, kind="alternative")) == text


@pytest.mark.parametrize(
    ("source", "means"),
    [
        ('<div style="background:#222;color:#222">filler</div>', "colour"),
        ('<div style="background-color:navy"><p><i style="color:rgb(0, 0, 130)">fil<br>ler</div>', "colour"),
        ('<table bgcolor="336699"><tr><td><font color="#369">filler</font></table>', "colour"),
        ('<div style="background:#000 none no-repeat">filler</div>', "colour"),
        ('<div style="color:#c00"><p style="background:hsl(0,100%,40%)">filler</div>', "colour"),
        ('<span style="color:white">fil<br><b>ler</b></span>', "colour"),
        ('<span style="color:rgba(0,0,0,0)">filler</span>', "colour"),
        ("<style>.a{background:#eee} .a p{color:#EEE}</style><div class=a><p>filler</div>", "colour"),
        ('<style>#z{color:#fff!important}</style><p id=z style="color:red">filler</p>', "colour"),
        ('<div style="height:0">filler</div>', "undisplayed"),
        ('<div style="height:0px;overflow:hidden"><p>filler</div>', "undisplayed"),
        ('<div style="width:0;overflow:hidden">filler</div>', "undisplayed"),
        ('<div style="opacity:0.0">filler</div>', "undisplayed"),
        ('<div style="position:absolute;left:-9999px">filler</div>', "undisplayed"),
        ('<div style="display:/* */none">filler<img alt=filler></div>', "undisplayed"),
        ('<div style="visibility:hidden">filler<img alt=filler></div>', "undisplayed"),
        ("<style>@media screen{textarea{display:none}}</style><textarea>filler</textarea>", "undisplayed"),
        ('<div style="font:0/0 a">filler</div>', "tiny"),
        ('<div style="font-size:0"><p style="font-size:150%" class=a>filler</div>', "tiny"),
        ('<div style="font-size:.05em">filler</div>', "tiny"),
    ],
)
def test_filler_is_ignored_and_counted(source, means):
    raw = html(f"<p>Buy</p>{source}<p>now</p>")
    assert (text_of(raw), Message(raw).content.hidden) == ("Buy now", {means: len("filler")})


@pytest.mark.parametrize(
    "source",
    [
        '<div style="font-size:0"><div style="font:bold 14px/20px Arial">seen</div></div>',
        '<div style="font-size:0"><div style="font:700 1rem serif">seen</div></div>',
        '<div style="font-size:0"><div style="font:medium serif">seen</div></div>',
        '<div style="font-size:0"><font size="3">seen</font></div>',
        '<div style="font-size:0;font:12pt a">seen</div>',
        '<style>td p{font-size:1pc}</style><table><td style="font-size:0"><p>seen',
        '<div style="visibility:hidden"><b style="visibility:visible">seen</b></div>',
        '<div style="display:none;display:block">seen</div>',
        '<div style="height:0;overflow:visible">seen</div>',
        '<div style="line-height:0;min-height:0;border-width:0">seen</div>',
        '<table><td style="height:0">seen',
        "<body bgcolor=black text=white>seen",
        '<style>body{background:#000}</style><p style="color:#fff">seen',
        "<style>.dark{background:#000}.dark a{color:#fff}</style><p class=dark><a href=x>seen",
        '<div style="background:#fff url(a.png)"><p style="color:#fff">seen',
        '<div style="background-image:linear-gradient(red,blue);color:#fff">seen',
        '<table background=a.png><td style="color:#fff">seen',
        '<div style="background:var(--dark);color:#fff">seen',
        '<div style="color:#fff"><a href=x>seen</a></div>',
        '<p style="background:#000"><font color=white>seen',
        '<style>@media (min-width:1px){p{display:block!important}}</style><p style="display:none">seen',
        "<style>@media (prefers-color-scheme:dark){p{color:#fff}}</style><p>seen",
        "<style>.a p{display:none}</style><p>seen",
        '<div style="font-size:0"><img alt="seen" src=a.png></div><img width=1 height=1 alt=filler>',
    ],
)
def test_what_is_made_visible_again_is_read(source):
    assert (text_of(html(source)), Message(html(source)).content.hidden) == ("seen", {})


def test_remote_images_are_listed():
    source = '<img src="https://a.test/1"><img src=cid:x><table background=//b.test/2><td style="%s">'
    content = Message(html(source % "background:#fff url('http://c.test/3')")).content
    assert content.images == ["https://a.test/1", "//b.test/2", "http://c.test/3"]


SVG = (
    b'<?xml version="1.0"?><svg xmlns:xlink="x"><style>a{}</style><script><![CDATA[a<b]]></script><title/>'
    b'<a xlink:href="https://a.test/"><text>Op<tspan>en</tspan></text></a><text><![CDATA[it]]></text>'
    b"<foreignObject><p>now &amp; here</p></foreignObject></svg>"
)
PAGE = b'<!DOCTYPE html><p hidden>filler</p><a href="https://a.test/">Open</a> it now &amp; here'


@pytest.mark.parametrize(
    "part",
    [
        attached(SVG, "image/svg+xml"),
        attached(gzip.compress(SVG), 'image/svg+xml; name="a.svgz"'),
        attached(SVG, 'application/octet-stream; name="a.SVG"'),
        attached(SVG, "application/octet-stream"),
        attached(PAGE, "application/octet-stream"),
        attached(PAGE.decode().encode("utf-16"), "application/pdf; name*=utf-8''bill%2Ehtm"),
        attached(PAGE, "application/xhtml+xml"),
        single(single(PAGE, "text/html"), "message/global"),
        attached(single(PAGE, "text/html"), "message/global"),
        attached(single(PAGE, "text/html"), "application/octet-stream; name=a.eml"),
    ],
    ids=range(10),
)
def test_what_a_client_opens_is_read(part):
    raw = multipart(single(b""), part)
    assert text_of(raw) == "Open it now & here"
    assert Message(raw).content.links == [("https://a.test/", "Open")]


@pytest.mark.parametrize("options", [[], ["-stream"]])
def test_opaque_signed_mail_is_read(tmp_path, options):
    def openssl(*arguments, given=b""):
        return subprocess.check_output(["openssl", *arguments], input=given, cwd=tmp_path, stderr=-3)

    new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "key"]
    openssl("req", "-x509", *new_key, "-subj", "/CN=ada", "-out", "certificate")
    inner = multipart(PLAIN, html("<p>Signed words" * 1000), kind="alternative")
    raw = openssl(
        "cms", "-sign", "-nodetach", "-signer", "certificate", "-inkey", "key", *options, given=inner
    )
    assert text_of(raw) == " ".join(["Signed words"] * 1000)


@pytest.mark.parametrize(
    ("parameters", "name"),
    [
        ('name="a \\"b\\"; c.pdf"', 'a "b"; c.pdf'),
        ("name=a b.pdf; size=1", "a b.pdf"),
        ('name="=?utf-8?Q?Gr=C3=BC=C3=9Fe.pdf?="', "Grüße.pdf"),
        ("name*=iso-8859-1'de'Gr%FC%DFe.pdf", "Grüße.pdf"),
        ("name*1=\"e.pdf\";\n name*0*=utf-8''Gr%C3%BC%C3%9F", "Grüße.pdf"),
        ("name=a.txt\nContent-Disposition: attachment; filename=a.exe", "a.exe"),
    ],
)
def test_an_attachments_name_is_decoded(parameters, name):
    [attachment] = Message(multipart(attached(b"x", f"application/pdf; {parameters}"))).content.attachments
    assert attachment.name == name


@pytest.mark.parametrize("fields", [500, 13_107, 50_000])
@pytest.mark.parametrize("shift", range(5))
def test_padding_hides_no_field_that_clients_show(fields, shift):
    raw = (
        b"A:%s\n" % (b"a" * shift) + b"X: a\n" * fields + b"Subject: Hi\n" + attached(b"<p>Buy", "text/html")
    )
    message = Message(raw)
    assert (message.subject, message.sender, text_of(raw)) == ("Hi", "a@example.org", "Buy")


@pytest.mark.parametrize(
    ("field", "name", "address"),
    [
        ('"Ek, \\"Ada\\"" <ada@a.test>', 'Ek, "Ada"', "ada@a.test"),
        ('"<a@bank.test>" <b@evil.test>', "<a@bank.test>", "b@evil.test"),
        ("b@evil.test (a@bank.test)", "a@bank.test", "b@evil.test"),
        ("Ada <b@evil.test> (((", "Ada", "b@evil.test"),
        ("Ada <b@evil.test>" + "\n " * 5000 + "(%s)" % ("a@bank.test " * 100), "Ada", "b@evil.test"),
        ("=?utf-8?Q?J=C3=BCrgen?= <j@a.test>", "Jürgen", "j@a.test"),
        ("<ada@a.test>", "", "ada@a.test"),
    ],
    ids=range(7),
)
def test_the_sender_is_as_clients_show_it(field, name, address):
    message = Message(f"From: {field}\n\n".encode())
    assert (message.sender_name, message.sender) == (name, address)
