from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor
FORM_BOX: Form
FORM_DICT: Form
FORM_DISCRETE: Form
FORM_NONE: Form
FORM_TUPLE: Form
NUMBERS_FLOAT32: Numbers
NUMBERS_FLOAT64: Numbers
NUMBERS_INT32: Numbers
NUMBERS_UINT32: Numbers
NUMBERS_UNSET: Numbers

class Array(_message.Message):
    __slots__ = ["dimensions", "float32s", "float64s", "int32s", "numbers", "uint32s"]
    DIMENSIONS_FIELD_NUMBER: _ClassVar[int]
    FLOAT32S_FIELD_NUMBER: _ClassVar[int]
    FLOAT64S_FIELD_NUMBER: _ClassVar[int]
    INT32S_FIELD_NUMBER: _ClassVar[int]
    NUMBERS_FIELD_NUMBER: _ClassVar[int]
    UINT32S_FIELD_NUMBER: _ClassVar[int]
    dimensions: _containers.RepeatedScalarFieldContainer[int]
    float32s: _containers.RepeatedScalarFieldContainer[float]
    float64s: _containers.RepeatedScalarFieldContainer[float]
    int32s: _containers.RepeatedScalarFieldContainer[int]
    numbers: Numbers
    uint32s: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, numbers: _Optional[_Union[Numbers, str]] = ..., dimensions: _Optional[_Iterable[int]] = ..., int32s: _Optional[_Iterable[int]] = ..., uint32s: _Optional[_Iterable[int]] = ..., float32s: _Optional[_Iterable[float]] = ..., float64s: _Optional[_Iterable[float]] = ...) -> None: ...

class Bounds(_message.Message):
    __slots__ = ["dimensions", "each_highest", "each_lowest", "highest", "lowest", "numbers"]
    DIMENSIONS_FIELD_NUMBER: _ClassVar[int]
    EACH_HIGHEST_FIELD_NUMBER: _ClassVar[int]
    EACH_LOWEST_FIELD_NUMBER: _ClassVar[int]
    HIGHEST_FIELD_NUMBER: _ClassVar[int]
    LOWEST_FIELD_NUMBER: _ClassVar[int]
    NUMBERS_FIELD_NUMBER: _ClassVar[int]
    dimensions: _containers.RepeatedScalarFieldContainer[int]
    each_highest: _containers.RepeatedScalarFieldContainer[float]
    each_lowest: _containers.RepeatedScalarFieldContainer[float]
    highest: float
    lowest: float
    numbers: Numbers
    def __init__(self, lowest: _Optional[float] = ..., highest: _Optional[float] = ..., numbers: _Optional[_Union[Numbers, str]] = ..., dimensions: _Optional[_Iterable[int]] = ..., each_lowest: _Optional[_Iterable[float]] = ..., each_highest: _Optional[_Iterable[float]] = ...) -> None: ...

class Count(_message.Message):
    __slots__ = ["number"]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    number: int
    def __init__(self, number: _Optional[int] = ...) -> None: ...

class Opening(_message.Message):
    __slots__ = ["actions", "observations"]
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    OBSERVATIONS_FIELD_NUMBER: _ClassVar[int]
    actions: Part
    observations: Part
    def __init__(self, observations: _Optional[_Union[Part, _Mapping]] = ..., actions: _Optional[_Union[Part, _Mapping]] = ...) -> None: ...

class Order(_message.Message):
    __slots__ = ["action", "quit"]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    QUIT_FIELD_NUMBER: _ClassVar[int]
    action: Part
    quit: bool
    def __init__(self, action: _Optional[_Union[Part, _Mapping]] = ..., quit: bool = ...) -> None: ...

class Packed(_message.Message):
    __slots__ = ["content", "tag"]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    TAG_FIELD_NUMBER: _ClassVar[int]
    content: bytes
    tag: str
    def __init__(self, tag: _Optional[str] = ..., content: _Optional[bytes] = ...) -> None: ...

class Part(_message.Message):
    __slots__ = ["form", "key", "packed"]
    FORM_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    PACKED_FIELD_NUMBER: _ClassVar[int]
    form: Form
    key: str
    packed: Packed
    def __init__(self, form: _Optional[_Union[Form, str]] = ..., packed: _Optional[_Union[Packed, _Mapping]] = ..., key: _Optional[str] = ...) -> None: ...

class Parts(_message.Message):
    __slots__ = ["parts"]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    parts: _containers.RepeatedCompositeFieldContainer[Part]
    def __init__(self, parts: _Optional[_Iterable[_Union[Part, _Mapping]]] = ...) -> None: ...

class Situation(_message.Message):
    __slots__ = ["game_over", "last", "observation", "reward", "text", "time"]
    GAME_OVER_FIELD_NUMBER: _ClassVar[int]
    LAST_FIELD_NUMBER: _ClassVar[int]
    OBSERVATION_FIELD_NUMBER: _ClassVar[int]
    REWARD_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    game_over: bool
    last: bool
    observation: Part
    reward: float
    text: bytes
    time: float
    def __init__(self, observation: _Optional[_Union[Part, _Mapping]] = ..., reward: _Optional[float] = ..., last: bool = ..., game_over: bool = ..., text: _Optional[bytes] = ..., time: _Optional[float] = ...) -> None: ...

class Welcome(_message.Message):
    __slots__ = ["accepted", "quit"]
    ACCEPTED_FIELD_NUMBER: _ClassVar[int]
    QUIT_FIELD_NUMBER: _ClassVar[int]
    accepted: bool
    quit: bool
    def __init__(self, accepted: bool = ..., quit: bool = ...) -> None: ...

class Form(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class Numbers(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []
