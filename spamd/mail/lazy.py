"""An attribute that is worked out when it is first used."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

T = TypeVar("T")


class lazy(Generic[T]):
    """Python 3.11's `cached_property` has one lock for all instances, so a large message that one thread
    is reading would hold up every other message."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self._name = compute.__name__
        self.__doc__ = compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        setattr(instance, self._name, value := self._compute(instance))
        return value

    if TYPE_CHECKING:  # At run time the instance's own attribute must win.

        def __set__(self, instance: object, value: T) -> None: ...
