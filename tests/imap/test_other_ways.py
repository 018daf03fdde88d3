"""The watcher's scenarios of the same name, by IMAP."""

from tests.watcher import test_other_ways
from tests.watcher.rig import scenarios

globals().update(scenarios(test_other_ways))
