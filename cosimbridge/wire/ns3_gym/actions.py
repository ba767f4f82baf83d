"""Actions to ns3-gym's messages."""

import operator
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from cosimbridge.wire import ns3_gym_pb2 as pb
from cosimbridge.wire.codec import SpaceMismatch
from cosimbridge.wire.ns3_gym.values import dtype_of

_NAMES = {pb.FORM_DISCRETE: "Discrete", pb.FORM_BOX: "Box", pb.FORM_TUPLE: "Tuple"}


class ActionWriter:
    """Puts an action into the containers that its space declares, however many values it has.

    The C++ casts an action to the container that it expects, and crashes on any other.
    """

    def __init__(self, declared: pb.Part, *, doubles: bool, path: str = "action") -> None:
        self._form, self._path = declared.form, path
        name = _NAMES.get(declared.form, "Dict")
        self._tag = f"type.googleapis.com/ns3opengym.{name}DataContainer"
        content = declared.packed.content
        if self._form == pb.FORM_BOX:
            dtype = dtype_of(pb.Bounds.FromString(content).numbers)
            self._whole = "int" in dtype
            # ns3-gym's own Python side sends floats even where doubles are declared.
            self._dtype = dtype if self._whole else "float64" if doubles else "float32"
            self._numbers = pb.Numbers.Value(f"NUMBERS_{self._dtype.upper()}")
            self._list = f"{self._dtype}s"
        elif self._form in (pb.FORM_TUPLE, pb.FORM_DICT):
            parts = pb.Parts.FromString(content).parts
            keys = [p.key for p in parts] if self._form == pb.FORM_DICT else range(len(parts))
            self._inner: dict[Any, ActionWriter] = {
                key: ActionWriter(part, doubles=doubles, path=f"{path}[{key!r}]")
                for key, part in zip(keys, parts, strict=True)
            }

    def order(self, action: Any) -> bytes:
        """Raises SpaceMismatch for what the messages cannot carry."""
        order = pb.Order()
        if self._form:
            self._write(order.action, action)
        return order.SerializeToString()

    def _write(self, part: pb.Part, value: Any) -> None:
        content: pb.Count | pb.Array | pb.Parts
        if self._form == pb.FORM_DISCRETE:
            content = self._count(value)
        elif self._form == pb.FORM_BOX:
            content = self._array(value)
        else:
            content = self._parts(value)
        part.form, packed = self._form, part.packed
        packed.tag, packed.content = self._tag, content.SerializeToString()

    def _count(self, value: Any) -> pb.Count:
        count = pb.Count()
        try:
            count.number = int(value) if isinstance(value, np.bool_) else operator.index(value)
        except (TypeError, ValueError):
            raise self._refusal(value, "an integer of 32 bits") from None
        return count

    def _array(self, value: Any) -> pb.Array:
        array = pb.Array()
        try:
            given = np.asarray(value)
            numbers, kind = given.ravel().tolist(), given.dtype.kind
            if self._whole and kind in "bf":
                numbers = [int(x) if x == int(x) else x for x in numbers]
            getattr(array, self._list).extend(numbers)
        except (TypeError, ValueError, OverflowError):
            raise self._refusal(value, f"numbers that {self._dtype} can hold") from None
        array.numbers = self._numbers  # type: ignore[assignment]
        array.dimensions.append(len(numbers))
        return array

    def _parts(self, value: Any) -> pb.Parts:
        parts = pb.Parts()
        if self._form == pb.FORM_DICT:
            if not isinstance(value, Mapping) or not value.keys() <= self._inner.keys():
                raise self._refusal(value, f"a dict with some of {list(self._inner)}")
            for key, item in value.items():
                self._inner[key]._write(parts.parts.add(key=key), item)
        elif np.iterable(value):
            for inner, item in zip(self._inner.values(), value, strict=False):
                inner._write(parts.parts.add(), item)
        else:
            raise self._refusal(value, "a tuple")
        return parts

    def _refusal(self, value: Any, expected: str) -> SpaceMismatch:
        return SpaceMismatch(f"{self._path} is {reprlib.repr(value)}, expected {expected}")
