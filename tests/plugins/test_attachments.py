from email.message import EmailMessage

import pytest

from tests import trained
from tests.plugged import extra_terms, untrained

FILTER = untrained({"attachments": {}})


def attaching(name, kind="application/octet-stream", images=0):
    message = EmailMessage()
    message.set_content("See the file.")
    for n in range(images):
        message.add_attachment(b"x", "image", "png", filename=f"{n}.png")
    message.add_attachment(b"x", *kind.split("/"), filename=name)
    return bytes(message)


def points(raw):
    return [reason for reason in trained.judge(FILTER, raw).reasons if reason[0].startswith("ATTACHMENT")]


def test_types_and_extensions_become_terms():
    assert extra_terms(FILTER, attaching("Notes.DOC.pdf", "application/pdf")) == {
        "attachment:type:application/pdf",
        "attachment:extension:pdf",
        "attachment:double-extension",
    }


@pytest.mark.parametrize("name", ["report.pdf", "source.tar.gz", "exe", "setup.exe.txt", "page.html", ""])
def test_documents_add_no_points(name):
    assert points(attaching(name)) == []


@pytest.mark.parametrize(
    "raw",
    [
        attaching("Setup.EXE"),
        attaching("run.bat. "),
        attaching("a", "application/x-msdownload"),
        attaching("a.exe", images=60),
    ],
    ids=["name", "trailing dot", "type", "after many images"],
)
def test_a_program_adds_points(raw):
    assert points(raw) == [("ATTACHMENT_EXECUTABLE", 2)]


@pytest.mark.parametrize("name", ["bill.pdf.exe", "bill.pdf   .scr", "bill\u202efdp.exe", "счёт.pdf.html"])
def test_a_disguise_adds_more(name):
    assert points(attaching(name)) == [("ATTACHMENT_DISGUISED", 5)]
