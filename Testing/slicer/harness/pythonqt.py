"""Proxies that give PySide6 objects the calling conventions of PythonQt, the Qt binding of Slicer.

Where the two bindings differ, a proxy enforces the stricter rule. Only the harness and its tests import this module.
"""

from __future__ import annotations

import enum
import inspect
import weakref
from collections.abc import Callable
from typing import Any

from PySide6 import QtCore
from shiboken6 import Shiboken

slot_errors: list[Exception] = []  # the desktop only prints these; tests must fail on them

_classes: dict[type, type] = {}
_instances: weakref.WeakValueDictionary[int, _Proxy] = weakref.WeakValueDictionary()


class _Enum(int):
    """An integer, as PythonQt's enums are, that holds the PySide6 enum value in `native`."""

    native: Any

    def __or__(self, other: int) -> Any:
        return wrap(type(self.native)(int(self) | int(other)))

    def __and__(self, other: int) -> Any:
        return wrap(type(self.native)(int(self) & int(other)))


def wrap(value: Any) -> Any:
    """Convert a PySide6 value to its PythonQt equivalent."""
    if isinstance(value, enum.Enum):
        number = _Enum(value.value)
        number.native = value
        return number
    if type(value) in (list, tuple):
        return tuple(wrap(item) for item in value)  # Qt lists arrive as tuples
    if not isinstance(value, Shiboken.Object):
        return value
    proxy = _instances.get(id(value))
    if proxy is None:
        proxy = object.__new__(get_proxy_class(type(value)))
        proxy._bind(value)
    return proxy


def unwrap(value: Any) -> Any:
    """Convert a proxy back to its PySide6 value."""
    if isinstance(value, _Proxy):
        return value._native
    if isinstance(value, _Enum):
        return value.native
    if type(value) in (list, tuple):
        return [unwrap(item) for item in value]
    return value


def _get_member(owner: Any, name: str) -> Any:
    member = getattr(owner, name)
    if isinstance(member, type):
        raise AttributeError(f"write the short form, such as qt.Qt.AlignLeft, without '{name}'")
    if not callable(member):
        return wrap(member)

    def call_member(*args: Any, **kwargs: Any) -> Any:
        if kwargs:
            raise ValueError(f"{name}(): PythonQt methods take no keyword arguments")
        return wrap(member(*map(unwrap, args)))

    return call_member


def _count_slot_arguments(slot: Callable[..., Any]) -> int | None:
    """Return how many signal arguments `slot` receives, or None for all of them, as a `partial` does."""
    function = slot.__func__ if inspect.ismethod(slot) else slot
    if not inspect.isfunction(function) or function.__code__.co_flags & inspect.CO_VARARGS:
        return None
    return function.__code__.co_argcount - inspect.ismethod(slot)


class _Signal:
    def __init__(self, sender: Any, signature: str) -> None:
        self._sender = sender
        normalized = QtCore.QMetaObject.normalizedSignature(signature)  # type: ignore[arg-type]
        signature_text = bytes(normalized.data()).decode()
        # A stand-in widget maps C++ signatures that PySide6 cannot declare onto signals that it can.
        self._signature = getattr(sender, "SIGNALS", {}).get(signature_text, signature_text)
        if sender.metaObject().indexOfSignal(self._signature) < 0:
            raise ValueError(f"{type(sender).__name__} has no signal {signature}")
        self._connections: list[tuple[Any, Any]] = (
            vars(sender).setdefault("_connections", {}).setdefault(self._signature, [])
        )

    def connect(self, slot: Callable[..., Any]) -> bool:
        argument_count = 0 if self._signature.endswith("()") else _count_slot_arguments(slot)

        def call_slot(*args: Any) -> None:
            try:
                slot(*map(wrap, args[:argument_count]))
            except Exception as error:
                slot_errors.append(error)

        connection = QtCore.QObject.connect(self._sender, QtCore.SIGNAL(self._signature), call_slot)
        self._connections.append((slot, connection))
        return True

    def disconnect(self, slot: Callable[..., Any] | None = None) -> bool:
        matches = [pair for pair in self._connections if slot is None or pair[0] == slot]
        for pair in matches:
            QtCore.QObject.disconnect(pair[1])
            self._connections.remove(pair)
        return bool(matches)


class _ProxyType(type):
    _native_class: Any

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _get_member(cls._native_class, name)


class _Proxy(metaclass=_ProxyType):
    _native: Any
    _native_class: Any

    def __init__(self, *args: Any) -> None:
        self._bind(self._native_class(*map(unwrap, args)))

    def _bind(self, native: Any) -> None:
        vars(self)["_native"] = native
        _instances[id(native)] = self

    def _find_property(self, name: str) -> Any:
        if not isinstance(self._native, QtCore.QObject):
            return None
        if name == "singleShot":  # on QTimer the static function shadows the property
            return None
        meta = self._native.metaObject()
        index = meta.indexOfProperty(name)
        if index < 0 and name == "name":
            index = meta.indexOfProperty("objectName")
        return meta.property(index) if index >= 0 else None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        native = self._native
        if (qt_property := self._find_property(name)) is not None:
            if qt_property.isEnumType() and hasattr(native, name):
                return wrap(getattr(native, name)())
            return wrap(native.property(qt_property.name()))
        if isinstance(native, QtCore.QObject):
            if name == "className":
                return native.metaObject().className
            if name in ("connect", "disconnect"):
                return lambda signal, *slot: getattr(_Signal(native, signal), name)(*slot)
            if isinstance(getattr(native, name, None), QtCore.SignalInstance):
                meta = native.metaObject()
                methods = (meta.method(i).methodSignature() for i in range(meta.methodCount()))
                texts = (bytes(method.data()).decode() for method in methods)
                return _Signal(native, max((t for t in texts if t.startswith(f"{name}(")), key=len))
        return _get_member(native, "exec" if name == "exec_" else name)

    def __setattr__(self, name: str, value: Any) -> None:
        qt_property = self._find_property(name) if "_native" in vars(self) else None
        if qt_property is None:
            if "_native_class" in vars(type(self)):  # not a Python subclass
                raise AttributeError(f"cannot add attribute '{name}' to a {type(self).__name__}")
            object.__setattr__(self, name, value)
        elif not qt_property.isWritable():
            raise AttributeError(f"{type(self).__name__}.{name} is read-only")
        elif qt_property.isEnumType():
            getattr(self._native, f"set{name[0].upper()}{name[1:]}")(unwrap(value))
        elif not self._native.setProperty(qt_property.name(), unwrap(value)):
            raise AttributeError(f"{type(self).__name__}.{name} does not accept {value!r}")

    def __eq__(self, other: object) -> bool:
        return bool(self._native == unwrap(other))

    def __hash__(self) -> int:
        return hash(self._native)


def get_proxy_class(native: type) -> Any:
    """Return the PythonQt-style class for a PySide6 class, keeping its inheritance chain."""
    if native not in _classes:
        parent = native.__bases__[0]
        base = _Proxy if parent in (Shiboken.Object, object) else get_proxy_class(parent)
        _classes[native] = _ProxyType(native.__name__, (base,), {"_native_class": native})
    return _classes[native]
