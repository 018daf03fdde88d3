"""Every number of the terms and the model that was chosen by replaying mail. Margins are log-odds of spam."""

# Terms.
CHANNEL_WEIGHTS = {
    "opening": 0.5,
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

# Steps. A rate is how far a wholly unexpected lesson moves its own document's margin.
LASTING_RATE, EARLY_RATE, EARLY_STEPS = 6.0, 24.0, 400  # The early rate is added, and halves in those steps.
LEAST_GAIN, MOST_GAIN = 4.0, 60.0
KNOWN_MARGIN = 7.0  # A document that lies this far on its own side teaches nothing.
LEAST_REACH, REACH_LOST = 2.0, 3.0  # A spam is carried to that margin, less 3 for each point below 0.
SURE_MARGIN = 3.0

# The margin from which mail is spam: a lasting part, and parts that have halved after so much ham.
LASTING_BAR, EARLY_BARS = 0.6, ((0.6, 200), (0.5, 10))
YOUNG_HAM = 10  # With less ham, the model cannot tell what all mail shares from what spam does.
SPAM_FOR_EACH_HAM = 10  # The most that a young model learns.

# Trust. By kind of lesson: the weight of its step, and the probability that its label is wrong.
LESSONS = {"confirmation": (1.0, 0.15), "provisional": (0.5, 0.25)}
OUTRIGHT_LESSON = 1.0, 0.005
USUAL_CONTRADICTION = 0.005  # The share of a careful user's lessons that contradict a sure model.
CONTRADICTION_LESSONS = 200, 500  # That share is averaged over so many, at first and at most.
DISTRUST_OF_WEIGHT, DISTRUST_OF_LABEL, MOST_DOUBT = 30, 1.5, 0.4  # The first two multiply any excess share.
DAILY_STEPS = 10.0  # Among several users, how many full steps each may move the shared model in a day.
MOST_CAUTION, HALF_CAUTION_DRAGS = 1.2, 50  # For a user who never looks into Junk.

# Overrides.
NEAR_COPY, SURE_COPY = 0.5, 0.8  # Shares of text in common: where a correction counts, and where it decides.
NEAR_COPY_REACH = 2.0, 8.0  # Points at those two shares.
SAME_HEADER = 0.45  # The share of the header in common that makes it the same sender.
SENDER_REACH = {True: (1.0, 3.0), False: (4.0, 8.0)}  # Points for one and two drags to Junk, and out of it.
WHOLE_COPY = 0.9  # From this share on, it does not matter how much of the text ham has too.
SAME_OPENING = 0.3  # The share of the opening that a near-copy has in common.
SHORT_TEXT = 80  # With fewer terms of text, messages are alike by chance.
KNOWN_SENDER_REACH = 5.0  # Points toward ham for a sender whom the user reads.
UNRELATED = 0.2  # Up to this share in common with the nearest ham is chance, and no template.
FICKLE = 3  # With corrections of so many senders in doubt, one drag speaks only for exact copies.
TRAINED_AGAINST = 1.0  # A user's sorted mail that lies this far on the wrong side counts as a drag.
