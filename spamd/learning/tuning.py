"""Every number of the terms and the model that was chosen by replaying mail. Margins are log-odds of spam."""

# Terms.
CHANNEL_WEIGHTS = {
    "opening": 0.7,
    "names": 0.6,
    "signals": 1.0,
    "header": 1.35,
    "text": 0.9,
    "words": 1.05,
    "heading": 0.8,
    "links": 0.3,
    "plugins": 1.0,
}
OPENING_CHARACTERS = 120
QUOTED_CHARACTERS = 150  # Of quoted text, this much is read, or as much as the sender wrote.
SHORT_CHANNEL = 50  # Added to a channel's count of terms, so that a handful cannot weigh as much as all.
BASE_WEIGHT, UNSEEN_WEIGHT = 1.75, 3.75  # Of a term that comes equally in both classes, and of a new one.
PSEUDO_COUNT = 0.1
COMMON_DISCOUNT = 0.5  # What a term loses of its weight if every document has it.

# The signals' starting weights. They rest on little mail, so only a share of them counts.
LASTING_SHARE, EARLY_SHARE, STARTING_STEPS = 0.3, 0.4, 200  # The early share halves in so many steps.
HINT, HINT_HAM = 0.4, 20  # What they may add where the model sees no spam; as much again for so much ham.
SURE_SIGNALS = 5.75  # Their sum from which they count in full, even for a model that knows no ham.
STARTING_WEIGHTS = {
    # Mail from a sender with a lasting name, whose make-up took effort.
    "it answers another message": -2.5,
    "the sender's name matches the domain": -1.5,
    "the sender's host is a subdomain": -1.0,
    "it has 25 or more links": -1.5,
    "it has 10 to 24 links": -0.75,
    "it hides fewer than 300 characters of text (undisplayed)": -0.5,
    "the text has 1500 or more characters": -0.5,
    # Domains that are cheap to throw away.
    "the sender's domain is under a newer generic suffix": 1.5,
    "the sender's domain is under a suffix that a company lets": 1.5,
    "the first link is under a newer generic suffix": 1.0,
    "the first link is under a suffix that a company lets": 1.0,
    "the first link is under no suffix": 1.5,
    "every link leads to a bare domain": 1.25,
    "no link is encrypted": 1.0,
    "the sender's address has 3 or more digits before the @": 0.75,
    "a relay has no name": 0.5,
    "To names nobody": 0.75,
    # Pretence.
    "the sender's name matches no part of the address": 1.25,
    "the sender's name is an address in another domain": 1.0,
    "the sender's name or the subject has disguised letters": 2.5,
    "the subject says Re:, but it answers no message": 0.5,
    "Reply-To is at free mail": 1.0,
    "replies to this free mail go to another address": 1.5,
    "a link shows one domain and leads to another": 0.75,
    "it hides 300 or more characters of text (colour)": 1.5,
    "it hides fewer than 300 characters of text (colour)": 0.5,
    "it hides 300 or more characters of text (tiny)": 1.0,
    # A bare page with one thing to click.
    "it is HTML only": 0.5,
    "it has fewer than 4 links": 0.75,
    "the text has fewer than 100 characters": 0.75,
}

# Steps. A rate is how far a wholly unexpected lesson moves its own document's margin.
LASTING_RATE, EARLY_RATE, EARLY_STEPS = 6.0, 36.0, 400  # The early rate is added, and halves in those steps.
FORMER_EARLY_RATE = 24.0  # For lessons that version 0.1.0 stored.
RECIPIENT_STEPS = 10.0  # After so many full steps, a model of version 0.1.0 no longer reads recipients.
LEAST_GAIN, MOST_GAIN = 4.0, 60.0
KNOWN_MARGIN = 7.0  # A document that lies this far on its own side teaches nothing.
HAM_REACH, SPAM_REACH, LEAST_REACH = 8.0, 11.0, 2.0  # How far a step may carry ham, spam, and any spam.
TRAINED_HAM = 200  # The reach of spam that is trained in bulk grows with the ham learned: halfway at so much.
REACH_LOST = 4.0  # What a spam loses of its reach for each point that it lay on the side of ham.
ONE_SIDED = 2  # With so many documents, all of one class, the model believes any label of the other.
SURE_MARGIN = 3.0

# The margin from which mail is spam: a lasting part, and early ones that have each halved after so much ham.
BAR = 0.9, [(0.4, 10)]
FORMER_BAR = 0.6, [(0.6, 200), (0.5, 10)]  # For a model that version 0.1.0 began.
YOUNG_HAM = 10  # With less ham, the model cannot tell what all mail shares from what spam does.
SPAM_FOR_EACH_HAM = 10  # The most that a young model learns.

# Leniency toward unfamiliar mail.
FAMILIAR = 0.15  # Up to this share of unseen terms, a message gets none.
LENIENCY = 12.5  # Points for the share beyond that, from a model that was trained on spam alone.
LENIENT_STEPS, LENIENT_HAM = 30, 200  # It is half grown after so many steps, and halves with so much ham.
CLEAR_SIGNALS = 2.5  # With starting weights that add up to this, a message gets none.

# Trust. By kind of lesson: the weight of its step, and the probability that its label is wrong.
LESSONS = {"confirmation": (1.0, 0.15), "provisional": (0.5, 0.25)}
OUTRIGHT_LESSON = 1.0, 0.005
USUAL_CONTRADICTION = 0.005  # The share of a careful user's lessons that contradict a sure model.
ERRATIC = 0.02  # From this share on, corrections are doubted when the user confirms the contrary.
CONTRADICTION_LESSONS = 200, 500  # That share is averaged over so many, at first and at most.
DISTRUST_OF_WEIGHT, DISTRUST_OF_LABEL, MOST_DOUBT = 30, 1.5, 0.4  # The first two multiply any excess share.
DAILY_STEPS = 10.0  # Among several users, how many full steps each may move the shared model in a day.
ESTABLISHED = 0.5  # With starting weights this far toward ham, junking mail is a matter of taste.
MOST_CAUTION, HALF_CAUTION_DRAGS = 1.2, 50  # For a user who never looks into Junk.

# Overrides.
NEAR_COPY, SURE_COPY = 0.5, 0.8  # Shares of text in common: where a correction counts, and where it decides.
NEAR_COPY_REACH = 2.0, 8.0  # Points at those two shares.
SAME_HEADER = 0.45  # The share of the header in common that makes it the same sender.
SENDER_REACH = {True: (1.0, 3.0), False: (4.0, 8.0)}  # Points for one and two drags to Junk, and out of it.
WHOLE_COPY = 0.9  # From this share on, it does not matter how much of the text ham has too.
SAME_OPENING = 0.6  # The share of the opening that a near-copy has in common.
SHORT_TEXT = 80  # With fewer terms of text, messages are alike by chance.
KNOWN_SENDER_REACH = 5.0  # Points toward ham for a sender whom the user reads.
UNRELATED = 0.3  # Up to this share in common with the nearest ham is chance, and no template.
FICKLE = 3  # With corrections of so many senders in doubt, one drag speaks only for exact copies.
TRAINED_AGAINST = 1.0  # A user's sorted mail that lies this far on the wrong side counts as a drag.
