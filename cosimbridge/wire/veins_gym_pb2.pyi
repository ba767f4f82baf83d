from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Box(_message.Message):
    __slots__ = ["values"]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    values: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, values: _Optional[_Iterable[float]] = ...) -> None: ...

class Dict(_message.Message):
    __slots__ = ["values"]
    class Item(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Space
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Space, _Mapping]] = ...) -> None: ...
    VALUES_FIELD_NUMBER: _ClassVar[int]
    values: _containers.RepeatedCompositeFieldContainer[Dict.Item]
    def __init__(self, values: _Optional[_Iterable[_Union[Dict.Item, _Mapping]]] = ...) -> None: ...

class Discrete(_message.Message):
    __slots__ = ["value"]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    value: int
    def __init__(self, value: _Optional[int] = ...) -> None: ...

class Init(_message.Message):
    __slots__ = ["action_space_code", "observation_space_code", "reward_space_code"]
    ACTION_SPACE_CODE_FIELD_NUMBER: _ClassVar[int]
    OBSERVATION_SPACE_CODE_FIELD_NUMBER: _ClassVar[int]
    REWARD_SPACE_CODE_FIELD_NUMBER: _ClassVar[int]
    action_space_code: str
    observation_space_code: str
    reward_space_code: str
    def __init__(self, action_space_code: _Optional[str] = ..., observation_space_code: _Optional[str] = ..., reward_space_code: _Optional[str] = ...) -> None: ...

class MultiBinary(_message.Message):
    __slots__ = ["values"]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    values: _containers.RepeatedScalarFieldContainer[bool]
    def __init__(self, values: _Optional[_Iterable[bool]] = ...) -> None: ...

class MultiDiscrete(_message.Message):
    __slots__ = ["values"]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    values: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, values: _Optional[_Iterable[int]] = ...) -> None: ...

class Reply(_message.Message):
    __slots__ = ["action", "id", "init", "shutdown"]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    INIT_FIELD_NUMBER: _ClassVar[int]
    SHUTDOWN_FIELD_NUMBER: _ClassVar[int]
    action: Space
    id: int
    init: Init
    shutdown: Shutdown
    def __init__(self, id: _Optional[int] = ..., init: _Optional[_Union[Init, _Mapping]] = ..., shutdown: _Optional[_Union[Shutdown, _Mapping]] = ..., action: _Optional[_Union[Space, _Mapping]] = ...) -> None: ...

class Request(_message.Message):
    __slots__ = ["id", "init", "shutdown", "step"]
    ID_FIELD_NUMBER: _ClassVar[int]
    INIT_FIELD_NUMBER: _ClassVar[int]
    SHUTDOWN_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    id: int
    init: Init
    shutdown: Shutdown
    step: Step
    def __init__(self, id: _Optional[int] = ..., init: _Optional[_Union[Init, _Mapping]] = ..., shutdown: _Optional[_Union[Shutdown, _Mapping]] = ..., step: _Optional[_Union[Step, _Mapping]] = ...) -> None: ...

class Shutdown(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class Space(_message.Message):
    __slots__ = ["box", "dict", "discrete", "multi_binary", "multi_discrete", "tuple"]
    BOX_FIELD_NUMBER: _ClassVar[int]
    DICT_FIELD_NUMBER: _ClassVar[int]
    DISCRETE_FIELD_NUMBER: _ClassVar[int]
    MULTI_BINARY_FIELD_NUMBER: _ClassVar[int]
    MULTI_DISCRETE_FIELD_NUMBER: _ClassVar[int]
    TUPLE_FIELD_NUMBER: _ClassVar[int]
    box: Box
    dict: Dict
    discrete: Discrete
    multi_binary: MultiBinary
    multi_discrete: MultiDiscrete
    tuple: Tuple
    def __init__(self, box: _Optional[_Union[Box, _Mapping]] = ..., dict: _Optional[_Union[Dict, _Mapping]] = ..., discrete: _Optional[_Union[Discrete, _Mapping]] = ..., multi_binary: _Optional[_Union[MultiBinary, _Mapping]] = ..., multi_discrete: _Optional[_Union[MultiDiscrete, _Mapping]] = ..., tuple: _Optional[_Union[Tuple, _Mapping]] = ...) -> None: ...

class Step(_message.Message):
    __slots__ = ["observation", "reward"]
    OBSERVATION_FIELD_NUMBER: _ClassVar[int]
    REWARD_FIELD_NUMBER: _ClassVar[int]
    observation: Space
    reward: Space
    def __init__(self, observation: _Optional[_Union[Space, _Mapping]] = ..., reward: _Optional[_Union[Space, _Mapping]] = ...) -> None: ...

class Tuple(_message.Message):
    __slots__ = ["values"]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    values: _containers.RepeatedCompositeFieldContainer[Space]
    def __init__(self, values: _Optional[_Iterable[_Union[Space, _Mapping]]] = ...) -> None: ...
