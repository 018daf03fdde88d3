import base64
import email
import random
import tarfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spamd.mail.markup import MAX_TAGS
from spamd.mail.message import Message
from spamd.mail.mime import MAX_PARTS
from tests import mailbag, needs
from tests.terms.reading import terms_of


def text_of(raw):
    return " ".join(" ".join(Message(raw).content.texts).split())


def single(body, kind="text/plain", encoding="8bit"):
    return (
        f"From: a@example.org\nContent-Type: {kind}\nContent-Transfer-Encoding: {encoding}\n\n".encode()
        + body
    )


def multipart(*parts, kind="mixed"):
    body = b"".join(b"--cut\n" + part + b"\n" for part in parts) + b"--cut--\n"
    return single(body, f'multipart/{kind}; boundary="cut"')


JAPANESE = "明日の会議は午後三時から始まります。よろしくお願いします。"
CHINESE = "明天下午三点在会议室开会，请大家准时参加并带上报告。"
RUSSIAN = "Завтра собрание начнётся в три часа, пожалуйста, не опаздывайте."
THAI = "พรุ่งนี้มีการประชุมเวลาบ่ายสามโมง"


@pytest.mark.parametrize(
    ("text", "codec", "label"),
    [
        (JAPANESE, "iso2022_jp", "ISO-2022-JP"),
        (JAPANESE, "cp932", "Shift_JIS"),
        (THAI, "cp874", "windows-874"),
        (CHINESE + "镕", "gbk", "gb2312"),
        ("“Voilà” – 5 €", "cp1252", "iso-8859-1"),
        *(
            (text, codec, label)
            for label in ("", "us-ascii", "no-such-charset", "hex", "idna")
            for text, codec in [
                (RUSSIAN, "koi8-r"),
                (RUSSIAN, "cp1251"),
                (CHINESE, "gbk"),
                (CHINESE, "utf-8"),
                (JAPANESE, "iso2022_jp"),
            ]
        ),
    ],
)
def test_text_is_read_whatever_its_charset_is_called(text, codec, label):
    assert text_of(single(text.encode(codec), f"text/plain; charset={label}")) == text


def test_text_can_always_be_encoded_again():
    assert text_of(single(b"+2AA-word", "text/plain; charset=utf-7")).encode() == b"?word"


def test_a_stray_byte_spoils_only_itself():
    data = CHINESE.encode("gb2312")
    assert text_of(single(data + b"\xff " + data, "text/plain; charset=gb2312")).count(CHINESE) == 2


@pytest.mark.parametrize(
    ("field", "subject"),
    [
        (b"=?utf-8?Q?caf=C3=A9_au?= =?iso-8859-1?B?IGxhaXQ=?= now", "café au lait now"),
        (b"=?utf-8?B?5Lya6A==?=\r\n =?utf-8?B?rq4?=", "会议"),
        ("Grüße".encode(), "Grüße"),
        ("Привет".encode("koi8-r"), "Привет"),
        (b"=?utf-8?B?broken", "=?utf-8?B?broken"),
    ],
)
def test_subjects_are_decoded(field, subject):
    assert (
        Message(b"Subject: " + field + b"\nContent-Type: text/plain; charset=koi8-r\n\nHi").subject == subject
    )


@pytest.mark.parametrize(
    ("field", "address"),
    [
        ("Ada <Ada@Example.org>", "ada@example.org"),
        ('"boss@example.org" <thief@example.net>', "thief@example.net"),
        ("ada@example.org (Ada)", "ada@example.org"),
        ("nobody", ""),
    ],
)
def test_the_sender_is_the_address_and_not_the_name(field, address):
    assert Message(f"From: {field}\n\n".encode()).sender == address


def test_a_byte_order_mark_hides_no_field():
    assert Message(b"\xef\xbb\xbfSubject: Hi\r\n\r\n").subject == "Hi"


WORDS = b"These words, of course, must be read whatever else is wrong here!"


@pytest.mark.parametrize(
    "raw",
    [
        single(WORDS, encoding="base64"),
        single(base64.encodebytes(WORDS) + b"-- \nA footer, added by a list.\n", encoding="base64"),
        single(WORDS, 'multipart/mixed; boundary="absent"'),
        single(WORDS, "multipart/mixed"),
        single(WORDS, "text"),
        single(WORDS, encoding="made-up"),
        single(b"--cut\nContent-Type: text/plain\n\n" + WORDS, 'multipart/mixed; boundary="cut"'),
        b"From: a@example.org\nSubject: no blank line\n" + WORDS,
        b"Subject: a\nbroken fold\nContent-Transfer-Encoding: base64\n\n" + base64.encodebytes(WORDS),
        b"Message-ID: <[x=@example.com]>\n\n" + WORDS,
        b"\xef\xbb\xbfSubject: saved by an editor\r\n\r\n" + WORDS,
        b"\n" + WORDS,
        WORDS,
        multipart(single(base64.encodebytes(bytes(3_000_000)), "application/pdf", "base64"), single(WORDS)),
        multipart(single(single(WORDS), "message/rfc822")),
        multipart(single(WORDS), single(b" ", "text/html"), kind="alternative"),
        single(b"<style>" + b"p { color: red }\n" * 10_000 + b"</style><p>" + WORDS, "text/html"),
        single(b"<div>" * 1000 + WORDS, "text/html"),
        single(b"<div>" * 10_000 + WORDS, "text/html"),
        single(b"<table><tr><td>" * 1000 + WORDS, "text/html"),
        single(b"<div>" * 100_000 + b"<li>" * 100_000 + WORDS, "text/html"),
        single(b"<html><body>Hi</body></html> " + WORDS, "text/html"),
        single(
            b'<style>.q{display:none}</style><p><b class="%s">' % (b"x " * 250_000) + b"<p>x" * 7000 + WORDS,
            "text/html",
        ),
        single(b"<frameset></frameset>" + WORDS, "text/html"),
    ],
    ids=lambda raw: str(len(raw)),
)
def test_text_is_read_from_broken_or_padded_mail(raw):
    assert WORDS.decode() in text_of(raw)


def test_text_nested_deeper_than_the_parser_goes_is_still_read():
    raw = single(WORDS)
    for depth in range(400):
        raw = single(
            b"--b%d-\n%s\n--b%d---\n" % (depth, raw, depth), f'multipart/mixed; boundary="b{depth}-"'
        )
    assert WORDS.decode() in text_of(raw)


def test_parts_past_the_limit_are_not_read():
    content = Message(multipart(*[single(b"word")] * (2 * MAX_PARTS))).content
    assert len(content.texts) == MAX_PARTS - 1


def test_tags_past_the_limit_are_only_stripped_in_whichever_part_they_are():
    hidden = b"<p hidden>filler</p>a &amp; b"
    for count, text in ((MAX_TAGS - 2, "a & b"), (MAX_TAGS, "filler a & b")):
        assert text_of(multipart(single(b"<br>" * count, "text/html"), single(hidden, "text/html"))) == text


def test_of_alternatives_only_the_shown_one_is_read():
    assert (
        text_of(multipart(single(b"filler"), single(b"<p>shown", "text/html"), kind="alternative")) == "shown"
    )


@pytest.mark.parametrize(
    "header",
    [
        b"Content-Type: text/html\nContent-Transfer-Encoding: base64",
        b"content-type:\r\n\ttext/html;\r\n charset=utf-8\r\nContent-Transfer-Encoding:BASE64\r",
        b"Content-Type: text/html\nContent-Type: image/png\nContent-Transfer-Encoding: base64",
        b"Content-Type : text/html\nContent-Transfer-Encoding: base64",
        b"Content-Type: text/html\nContent-Transfer-Encoding: base64 ",
        b"Content-Type: text/html\nContent-Transfer-Encoding:\n base64",
        b"A: b\rc\nbroken\nContent-Type: text/html\nContent-Transfer-Encoding: base64",
    ],
)
@pytest.mark.parametrize("padding", [0, 300_000])
def test_a_header_is_read_alike_over_a_small_and_a_large_body(header, padding):
    assert text_of(header + b"\n\n" + base64.encodebytes(b" " * padding + b"<p>" + WORDS)) == WORDS.decode()


def test_attachments_are_described():
    raw = multipart(single(b"AAAA", 'application/pdf; name="bill.pdf"', "base64"))
    assert [(file.type, file.name) for file in Message(raw).content.attachments] == [
        ("application/pdf", "bill.pdf")
    ]


@pytest.mark.parametrize(
    "hidden",
    [
        '<div style="DISPLAY: none">filler</div>',
        "<span hidden>filler</span>",
        '<span style="font-size:0px">fil<b>ler</b></span>',
        '<div style="max-height:0;overflow:hidden">filler</div>',
        '<font color="#FFFFFF">filler</font>',
        '<style>.x, .quiet { display: none }</style><p class="big quiet">filler</p>',
        "<!-- filler --><script>filler</script>",
    ],
)
def test_hidden_html_is_not_text(hidden):
    assert text_of(single(f"<p>Buy</p>{hidden}<p>no<b>w</b></p>".encode(), "text/html")) == "Buy now"


@pytest.mark.parametrize(
    "shown",
    [
        '<td style="font-size:0"><div style="font-size:14px">seen</div></td>',
        '<table><tr><td bgcolor="#003366"><a style="color:#fff">seen</a>',
        '<p style="opacity:0.9;background-color:white">seen</p>',
        '<style>@media (max-width: 600px) { .wide { display: none } }</style><p class="wide">seen</p>',
    ],
)
def test_layout_is_not_mistaken_for_hiding(shown):
    assert text_of(single(shown.encode(), "text/html")) == "seen"


def test_links_have_their_target_and_text():
    [link] = Message(
        single(b'<a href=" https://example.net/a?b&amp;c">our <b>bank</b></a>', "text/html")
    ).content.links
    assert (link.target, link.text) == ("https://example.net/a?b&c", "our bank")


FRAGMENTS = [
    *(
        b"\n",
        b"\r\n",
        b"\r",
        b"\0",
        b"\xff",
        b"\x1b$B",
        b" ",
        b":",
        b"=?",
        b"?=",
        b"?B?",
        b"utf-16",
        b"=\n",
        b"--cut",
    ),
    *(
        b"Content-Type: text/html",
        b"; charset=",
        b"Subject:",
        b"<a href=",
        b"<style>",
        b"&#0;",
        b"&#xD800;",
        b"\xf0\x9f\x98",
    ),
    b"Content-Transfer-Encoding: base64\n",
]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.integers(0, 2**32), st.lists(st.sampled_from(FRAGMENTS) | st.binary(max_size=8), max_size=12))
def test_any_damage_still_yields_terms(seed, fragments):
    chance = random.Random(seed)
    html = single(
        '<p style="color:white">é<a href="http://example.org">x</a>'.encode(), "text/html; charset=utf-8"
    )
    raw = chance.choice([b"", html, multipart(html, mailbag.ham(1)), mailbag.spam(1)])
    for fragment in fragments:
        at = chance.randint(0, len(raw))
        raw = raw[:at] + fragment + raw[at + chance.choice([0, 0, 5]) :]
    terms = terms_of(raw).tolist()
    assert terms == sorted(set(terms))


@pytest.mark.parametrize("name", ["mime-samples", "spamassassin"])
def test_text_is_found_wherever_the_standard_library_finds_plain_text(name):
    checked = 0
    with tarfile.open(needs.corpus(name)) as archive:
        for member in archive:
            raw = archive.extractfile(member).read() if member.isfile() else b""
            parts = [
                part
                for part in email.message_from_bytes(raw).walk()
                if part.get_content_type() == "text/plain"
            ]
            if any((part.get_payload(decode=True) or b"").strip() for part in parts):
                assert Message(raw).content.texts, member.name
                checked += 1
    assert checked > 50
