from tests.watcher.rig import rig

__all__ = ["rig"]
