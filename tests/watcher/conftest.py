from tests.watcher.rig import mail, rig

__all__ = ["mail", "rig"]
