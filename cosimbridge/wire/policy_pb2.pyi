from cosimbridge.wire import simulator_pb2 as _simulator_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

ACTIVATION_ELU: Activation
ACTIVATION_IDENTITY: Activation
ACTIVATION_LEAKY_RELU: Activation
ACTIVATION_RELU: Activation
ACTIVATION_SIGMOID: Activation
ACTIVATION_SILU: Activation
ACTIVATION_TANH: Activation
ACTIVATION_UNSPECIFIED: Activation
CHOICE_RULE_LARGEST: ChoiceRule
CHOICE_RULE_NEAREST: ChoiceRule
CHOICE_RULE_UNSPECIFIED: ChoiceRule
DESCRIPTOR: _descriptor.FileDescriptor

class DenseLayer(_message.Message):
    __slots__ = ["activation", "bias", "weights"]
    ACTIVATION_FIELD_NUMBER: _ClassVar[int]
    BIAS_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    activation: Activation
    bias: bytes
    weights: bytes
    def __init__(self, weights: _Optional[bytes] = ..., bias: _Optional[bytes] = ..., activation: _Optional[_Union[Activation, str]] = ...) -> None: ...

class ExportedPolicy(_message.Message):
    __slots__ = ["action_space", "choose", "clip", "deviation", "layers", "mean", "name", "nodes", "observation_space", "offset", "scale", "spread"]
    ACTION_SPACE_FIELD_NUMBER: _ClassVar[int]
    CHOOSE_FIELD_NUMBER: _ClassVar[int]
    CLIP_FIELD_NUMBER: _ClassVar[int]
    DEVIATION_FIELD_NUMBER: _ClassVar[int]
    LAYERS_FIELD_NUMBER: _ClassVar[int]
    MEAN_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    OBSERVATION_SPACE_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    SPREAD_FIELD_NUMBER: _ClassVar[int]
    action_space: _simulator_pb2.Space
    choose: ChoiceRule
    clip: float
    deviation: bytes
    layers: _containers.RepeatedCompositeFieldContainer[DenseLayer]
    mean: bytes
    name: str
    nodes: _containers.RepeatedScalarFieldContainer[str]
    observation_space: _simulator_pb2.Space
    offset: bytes
    scale: bytes
    spread: _containers.RepeatedCompositeFieldContainer[DenseLayer]
    def __init__(self, name: _Optional[str] = ..., nodes: _Optional[_Iterable[str]] = ..., observation_space: _Optional[_Union[_simulator_pb2.Space, _Mapping]] = ..., action_space: _Optional[_Union[_simulator_pb2.Space, _Mapping]] = ..., mean: _Optional[bytes] = ..., deviation: _Optional[bytes] = ..., clip: _Optional[float] = ..., layers: _Optional[_Iterable[_Union[DenseLayer, _Mapping]]] = ..., spread: _Optional[_Iterable[_Union[DenseLayer, _Mapping]]] = ..., scale: _Optional[bytes] = ..., offset: _Optional[bytes] = ..., choose: _Optional[_Union[ChoiceRule, str]] = ...) -> None: ...

class NodeRule(_message.Message):
    __slots__ = ["patterns", "policy"]
    class Pattern(_message.Message):
        __slots__ = ["left_out", "terms"]
        LEFT_OUT_FIELD_NUMBER: _ClassVar[int]
        TERMS_FIELD_NUMBER: _ClassVar[int]
        left_out: _containers.RepeatedScalarFieldContainer[str]
        terms: _containers.RepeatedScalarFieldContainer[str]
        def __init__(self, terms: _Optional[_Iterable[str]] = ..., left_out: _Optional[_Iterable[str]] = ...) -> None: ...
    PATTERNS_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    patterns: _containers.RepeatedCompositeFieldContainer[NodeRule.Pattern]
    policy: int
    def __init__(self, patterns: _Optional[_Iterable[_Union[NodeRule.Pattern, _Mapping]]] = ..., policy: _Optional[int] = ...) -> None: ...

class Ns3GymLayout(_message.Message):
    __slots__ = ["action_id_place", "doubles", "first_port", "id_place", "names", "ports", "reward_for_previous"]
    class NamesEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class Port(_message.Message):
        __slots__ = ["declaration", "default_action", "offset", "opening"]
        DECLARATION_FIELD_NUMBER: _ClassVar[int]
        DEFAULT_ACTION_FIELD_NUMBER: _ClassVar[int]
        OFFSET_FIELD_NUMBER: _ClassVar[int]
        OPENING_FIELD_NUMBER: _ClassVar[int]
        declaration: _simulator_pb2.Declaration
        default_action: _containers.RepeatedScalarFieldContainer[float]
        offset: int
        opening: bytes
        def __init__(self, offset: _Optional[int] = ..., opening: _Optional[bytes] = ..., declaration: _Optional[_Union[_simulator_pb2.Declaration, _Mapping]] = ..., default_action: _Optional[_Iterable[float]] = ...) -> None: ...
    ACTION_ID_PLACE_FIELD_NUMBER: _ClassVar[int]
    DOUBLES_FIELD_NUMBER: _ClassVar[int]
    FIRST_PORT_FIELD_NUMBER: _ClassVar[int]
    ID_PLACE_FIELD_NUMBER: _ClassVar[int]
    NAMES_FIELD_NUMBER: _ClassVar[int]
    PORTS_FIELD_NUMBER: _ClassVar[int]
    REWARD_FOR_PREVIOUS_FIELD_NUMBER: _ClassVar[int]
    action_id_place: int
    doubles: bool
    first_port: int
    id_place: int
    names: _containers.ScalarMap[str, str]
    ports: _containers.RepeatedCompositeFieldContainer[Ns3GymLayout.Port]
    reward_for_previous: bool
    def __init__(self, ports: _Optional[_Iterable[_Union[Ns3GymLayout.Port, _Mapping]]] = ..., first_port: _Optional[int] = ..., id_place: _Optional[int] = ..., action_id_place: _Optional[int] = ..., names: _Optional[_Mapping[str, str]] = ..., reward_for_previous: bool = ..., doubles: bool = ...) -> None: ...

class PolicyFile(_message.Message):
    __slots__ = ["ns3_gym", "policies", "rules"]
    NS3_GYM_FIELD_NUMBER: _ClassVar[int]
    POLICIES_FIELD_NUMBER: _ClassVar[int]
    RULES_FIELD_NUMBER: _ClassVar[int]
    ns3_gym: Ns3GymLayout
    policies: _containers.RepeatedCompositeFieldContainer[ExportedPolicy]
    rules: _containers.RepeatedCompositeFieldContainer[NodeRule]
    def __init__(self, policies: _Optional[_Iterable[_Union[ExportedPolicy, _Mapping]]] = ..., rules: _Optional[_Iterable[_Union[NodeRule, _Mapping]]] = ..., ns3_gym: _Optional[_Union[Ns3GymLayout, _Mapping]] = ...) -> None: ...

class ChoiceRule(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class Activation(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []
