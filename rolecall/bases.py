"""Base classes that add no names to the classes that users subclass."""

from __future__ import annotations

from types import GenericAlias
from typing import TYPE_CHECKING

from pydantic import BaseModel

__all__ = ["KeepInit", "Setup", "StaticGeneric"]


class Setup:
    """Marks what a program is built from, such as a role or a model, as opposed to its data.

    A clone shares such an object, and a checkpoint refers to it and does not store it.
    """


if TYPE_CHECKING:
    from typing import Generic as StaticGeneric

    from pydantic._internal._model_construction import ModelMetaclass

    class KeepInit(ModelMetaclass):
        """Under pydantic's own metaclass, type checkers give each subclass a new, keyword-only `__init__`."""

else:
    KeepInit = type(BaseModel)

    class StaticGeneric:
        """`Generic` for type checkers only.

        pydantic would make a new class for each `Role[X]`, and would refuse a user's `(Role, Generic[T])`.
        """

        def __class_getitem__(cls, arguments):
            return GenericAlias(cls, arguments)
