"""Word counts without stop words: the terms that both papers use."""

import re
import zlib

import numpy as np

from spamd.learning.vector import Vector
from spamd.mail.message import Message

DIMENSIONS = 1 << 20

_WORD = re.compile(r"[^\W\d_]{2,}")
# Determiners, pronouns, prepositions, conjunctions, auxiliaries, halves of contractions, adverbs.
_FUNCTION_WORDS = """
an the this that these those each every either neither some any no all both few many much more most less
least several such other others another own same enough

me my mine myself we us our ours ourselves you your yours yourself yourselves he him his himself she her
hers herself it its itself they them their theirs themselves one ones someone somebody something anyone
anybody anything everyone everybody everything nobody nothing none who whom whose which what whoever
whichever whatever

about above across after against along amid among around as at before behind below beneath beside besides
between beyond by despite down during except for from in inside into near of off on onto out outside over
past per since through throughout till to toward towards under unlike until up upon via with within without

and or but nor so yet if unless because although though while whereas whether than when whenever where
wherever why how once

am is are was were be been being have has had having do does did done doing can cannot could may might must
shall should will would ought get gets got become becomes became seem seems seemed

ll ve re don doesn didn isn aren wasn weren hasn haven hadn couldn shouldn wouldn

not also too very quite rather just only even still already again ever never always often sometimes here
there now then thus hence therefore however moreover otherwise instead indeed perhaps almost else together
away back anyway somehow somewhere anywhere everywhere nowhere meanwhile etc
"""
STOP_WORDS = frozenset(_FUNCTION_WORDS.split())


def text_of(message: Message) -> str:
    return " ".join([message.subject, *message.content.texts])


def word_counts(text: str, dimensions: int = DIMENSIONS, stop_words: frozenset[str] = STOP_WORDS) -> Vector:
    """How often each word occurs. A word is a run of two or more letters, in any case."""
    hashes = [zlib.crc32(word.encode()) for word in _WORD.findall(text.lower()) if word not in stop_words]
    slots, counts = np.unique(np.array(hashes, dtype=np.int64) % dimensions, return_counts=True)
    return Vector(slots.astype(np.intp), counts.astype(np.float32))
