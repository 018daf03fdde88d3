"""What leaving mail alone teaches."""

import time

import pytest

from spamd.lesson import Kind
from tests.mailbag import ham, spam
from tests.watcher.rig import DAY, TO_HAM, TO_SPAM

HAM_CONFIRMED, SPAM_CONFIRMED = (Kind.CONFIRMATION, False), (Kind.CONFIRMATION, True)


def correct(rig, client):
    path = client.append(rig.tagged(spam(99), False))
    rig.settle()
    client.move(path, ".Junk")


@pytest.mark.parametrize("flags", ["RS", "F"])
def test_answering_or_flagging_confirms_ham_once(rig, flags):
    ada = rig.client()
    path = ada.flag(ada.append(rig.start().tagged(ham(1), False)), flags)
    assert rig.taught() == [HAM_CONFIRMED]
    ada.move(path, ".Archive")
    rig.wait(2 * DAY)
    assert rig.taught() == []


@pytest.mark.parametrize(("days_since_correction", "lessons"), [(1, [HAM_CONFIRMED]), (91, [])])
def test_read_and_settled_mail_is_confirmed_for_a_user_who_corrects(rig, days_since_correction, lessons):
    ada = rig.client()
    correct(rig.start(), ada)
    rig.wait(days_since_correction * DAY)
    ada.append(rig.tagged(ham(1), False), flags="S")
    ada.append(rig.tagged(ham(2), False))
    rig.wait(DAY - 600)
    assert rig.taught() == [TO_SPAM]
    rig.wait(601)
    assert rig.taught() == lessons


@pytest.mark.parametrize("rescue", [False, True])
def test_spam_is_confirmed_only_after_the_user_has_been_in_junk(rig, rescue):
    ada = rig.client()
    ada.append(rig.start().tagged(spam(1), True), ".Junk")
    rig.wait(2 * DAY)
    other = ada.append(rig.tagged(spam(2), True), ".Junk")
    assert rig.taught() == []
    ada.move(other, "") if rescue else ada.flag(other, "S")
    assert rig.taught() == [TO_HAM] * rescue + [SPAM_CONFIRMED]


def test_dragging_a_read_message_to_junk_is_no_visit_there(rig):
    ada = rig.client()
    ada.append(rig.start().tagged(spam(1), True), ".Junk")
    path = ada.append(rig.tagged(spam(2), False), flags="S")
    rig.wait(2 * DAY)
    ada.move(path, ".Junk")
    assert rig.taught() == [TO_SPAM]


def test_a_correction_makes_the_latest_twenty_passed_over_provisional_ham(rig):
    ada = rig.client()
    rig.start(learning={"confirmations": False})
    for n in range(25):
        ada.append(rig.tagged(ham(n), False), flags="RS")
    rig.settle()
    correct(rig, ada)
    assert rig.taught() == [TO_SPAM] + [(Kind.PROVISIONAL, False)] * 20


def test_downtime_and_a_jump_of_the_calendar_settle_nothing(rig, monkeypatch):
    ada = rig.client()
    ada.append(rig.start().tagged(spam(1), True), ".Junk")
    other = ada.append(rig.tagged(spam(2), True), ".Junk")
    rig.settle()
    ada.flag(other, "S")
    rig.wait(DAY - 600)
    rig.stop()
    monkeypatch.setattr(time, "time", lambda real=time.time: real() + 30 * DAY)
    assert rig.start().taught() == []
    rig.wait(601)
    assert rig.taught() == [SPAM_CONFIRMED]
