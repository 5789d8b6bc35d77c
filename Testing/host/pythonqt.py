"""PySide6 objects behind PythonQt's manners.

Properties are attributes and cannot be called, new attributes are refused, and a signal is
connected by its exact C++ signature.
"""

import inspect

from PySide6.QtCore import QObject


class Wrapped:
    def __init__(self, target):
        object.__setattr__(self, "_target", target)

    def __getattr__(self, name):
        if self._property(name):
            return wrap(self._target.property(name))
        found = getattr(self._target, name)
        return lambda *arguments: wrap(found(*map(unwrap, arguments)))

    def __setattr__(self, name, value):
        known = self._property(name)
        if not (known and known.isWritable()):
            raise AttributeError(f"{type(self._target).__name__} has no writable {name!r}")
        setter = getattr(self._target, f"set{name[0].upper()}{name[1:]}", None)
        if setter:
            setter(value)
        else:
            setattr(self._target, name, value)

    def connect(self, signature, slot):
        stand_in = signature in getattr(self._target, "SIGNATURES", ())
        if not stand_in and self._target.metaObject().indexOfSignal(signature) < 0:
            raise ValueError(f"{type(self._target).__name__} has no signal {signature}")
        name, _, types = signature.rstrip(")").partition("(")
        offered = len(types.split(",")) if types else 0
        count = min(offered, len(inspect.signature(slot).parameters))
        getattr(self._target, name).connect(lambda *values: slot(*values[:count]))

    def _property(self, name):
        if name == "singleShot" or not isinstance(self._target, QObject):  # PythonQt hides it.
            return None
        meta = self._target.metaObject()
        index = meta.indexOfProperty(name)
        return meta.property(index) if index >= 0 else None


class WrappedClass:
    """Makes wrapped objects, and offers the class's enums and static methods."""

    def __init__(self, kind):
        self._kind = kind

    def __call__(self, *arguments):
        return wrap(self._kind(*map(unwrap, arguments)))

    def __getattr__(self, name):
        return getattr(self._kind, name)


def wrap(value):
    return Wrapped(value) if isinstance(value, QObject) else value


def unwrap(value):
    return value._target if isinstance(value, Wrapped) else value
