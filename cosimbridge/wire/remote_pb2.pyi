from cosimbridge.wire import simulator_pb2 as _simulator_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Answer(_message.Message):
    __slots__ = ["catalog", "fault", "finished", "news", "number", "result"]
    CATALOG_FIELD_NUMBER: _ClassVar[int]
    FAULT_FIELD_NUMBER: _ClassVar[int]
    FINISHED_FIELD_NUMBER: _ClassVar[int]
    NEWS_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    catalog: Catalog
    fault: Fault
    finished: int
    news: News
    number: int
    result: Result
    def __init__(self, number: _Optional[int] = ..., finished: _Optional[int] = ..., fault: _Optional[_Union[Fault, _Mapping]] = ..., catalog: _Optional[_Union[Catalog, _Mapping]] = ..., news: _Optional[_Union[News, _Mapping]] = ..., result: _Optional[_Union[Result, _Mapping]] = ...) -> None: ...

class Call(_message.Message):
    __slots__ = ["away", "claim", "close", "describe", "expect", "hello", "number", "reset", "step", "watch"]
    class Claim(_message.Message):
        __slots__ = ["nodes", "until_end"]
        NODES_FIELD_NUMBER: _ClassVar[int]
        UNTIL_END_FIELD_NUMBER: _ClassVar[int]
        nodes: str
        until_end: bool
        def __init__(self, nodes: _Optional[str] = ..., until_end: bool = ...) -> None: ...
    class Hello(_message.Message):
        __slots__ = ["client", "version"]
        CLIENT_FIELD_NUMBER: _ClassVar[int]
        VERSION_FIELD_NUMBER: _ClassVar[int]
        client: str
        version: int
        def __init__(self, version: _Optional[int] = ..., client: _Optional[str] = ...) -> None: ...
    class Nothing(_message.Message):
        __slots__ = []
        def __init__(self) -> None: ...
    class Reset(_message.Message):
        __slots__ = ["options", "seed"]
        OPTIONS_FIELD_NUMBER: _ClassVar[int]
        SEED_FIELD_NUMBER: _ClassVar[int]
        options: str
        seed: int
        def __init__(self, seed: _Optional[int] = ..., options: _Optional[str] = ...) -> None: ...
    class Step(_message.Message):
        __slots__ = ["actions", "nodes"]
        ACTIONS_FIELD_NUMBER: _ClassVar[int]
        NODES_FIELD_NUMBER: _ClassVar[int]
        actions: _containers.RepeatedScalarFieldContainer[bytes]
        nodes: _containers.RepeatedScalarFieldContainer[str]
        def __init__(self, nodes: _Optional[_Iterable[str]] = ..., actions: _Optional[_Iterable[bytes]] = ...) -> None: ...
    AWAY_FIELD_NUMBER: _ClassVar[int]
    CLAIM_FIELD_NUMBER: _ClassVar[int]
    CLOSE_FIELD_NUMBER: _ClassVar[int]
    DESCRIBE_FIELD_NUMBER: _ClassVar[int]
    EXPECT_FIELD_NUMBER: _ClassVar[int]
    HELLO_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    RESET_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    WATCH_FIELD_NUMBER: _ClassVar[int]
    away: Call.Nothing
    claim: Call.Claim
    close: Call.Nothing
    describe: Call.Nothing
    expect: str
    hello: Call.Hello
    number: int
    reset: Call.Reset
    step: Call.Step
    watch: Call.Nothing
    def __init__(self, number: _Optional[int] = ..., hello: _Optional[_Union[Call.Hello, _Mapping]] = ..., describe: _Optional[_Union[Call.Nothing, _Mapping]] = ..., watch: _Optional[_Union[Call.Nothing, _Mapping]] = ..., expect: _Optional[str] = ..., claim: _Optional[_Union[Call.Claim, _Mapping]] = ..., reset: _Optional[_Union[Call.Reset, _Mapping]] = ..., step: _Optional[_Union[Call.Step, _Mapping]] = ..., away: _Optional[_Union[Call.Nothing, _Mapping]] = ..., close: _Optional[_Union[Call.Nothing, _Mapping]] = ...) -> None: ...

class Catalog(_message.Message):
    __slots__ = ["declarations", "state_space"]
    DECLARATIONS_FIELD_NUMBER: _ClassVar[int]
    STATE_SPACE_FIELD_NUMBER: _ClassVar[int]
    declarations: _containers.RepeatedCompositeFieldContainer[_simulator_pb2.Declaration]
    state_space: _simulator_pb2.Space
    def __init__(self, declarations: _Optional[_Iterable[_Union[_simulator_pb2.Declaration, _Mapping]]] = ..., state_space: _Optional[_Union[_simulator_pb2.Space, _Mapping]] = ...) -> None: ...

class Fault(_message.Message):
    __slots__ = ["kind", "last", "text"]
    class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    KIND_AGENT_TIMEOUT: Fault.Kind
    KIND_CONNECTION_LOST: Fault.Kind
    KIND_FIELD_NUMBER: _ClassVar[int]
    KIND_INVALID_ACTION: Fault.Kind
    KIND_PROTOCOL: Fault.Kind
    KIND_SCENARIO: Fault.Kind
    KIND_SIMULATOR: Fault.Kind
    KIND_UNSPECIFIED: Fault.Kind
    KIND_USAGE: Fault.Kind
    LAST_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    kind: Fault.Kind
    last: bool
    text: str
    def __init__(self, kind: _Optional[_Union[Fault.Kind, str]] = ..., text: _Optional[str] = ..., last: bool = ...) -> None: ...

class News(_message.Message):
    __slots__ = ["crashed", "decisions", "details", "due", "elapsed", "ends", "late_rewards", "nodes", "observations", "over", "rewards", "seed", "state", "team_reward", "time", "times", "truncated"]
    class End(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    class Detail(_message.Message):
        __slots__ = ["action_mask", "crashed", "credit_decisions", "credit_rewards", "early_reward", "forced_action", "index", "simulator", "stale_observation"]
        ACTION_MASK_FIELD_NUMBER: _ClassVar[int]
        CRASHED_FIELD_NUMBER: _ClassVar[int]
        CREDIT_DECISIONS_FIELD_NUMBER: _ClassVar[int]
        CREDIT_REWARDS_FIELD_NUMBER: _ClassVar[int]
        EARLY_REWARD_FIELD_NUMBER: _ClassVar[int]
        FORCED_ACTION_FIELD_NUMBER: _ClassVar[int]
        INDEX_FIELD_NUMBER: _ClassVar[int]
        SIMULATOR_FIELD_NUMBER: _ClassVar[int]
        STALE_OBSERVATION_FIELD_NUMBER: _ClassVar[int]
        action_mask: bytes
        crashed: bool
        credit_decisions: _containers.RepeatedScalarFieldContainer[int]
        credit_rewards: _containers.RepeatedScalarFieldContainer[float]
        early_reward: float
        forced_action: bytes
        index: int
        simulator: News.Info
        stale_observation: bool
        def __init__(self, index: _Optional[int] = ..., early_reward: _Optional[float] = ..., credit_decisions: _Optional[_Iterable[int]] = ..., credit_rewards: _Optional[_Iterable[float]] = ..., simulator: _Optional[_Union[News.Info, _Mapping]] = ..., action_mask: _Optional[bytes] = ..., forced_action: _Optional[bytes] = ..., stale_observation: bool = ..., crashed: bool = ...) -> None: ...
    class Info(_message.Message):
        __slots__ = ["entries"]
        ENTRIES_FIELD_NUMBER: _ClassVar[int]
        entries: _containers.RepeatedCompositeFieldContainer[_simulator_pb2.Entry]
        def __init__(self, entries: _Optional[_Iterable[_Union[_simulator_pb2.Entry, _Mapping]]] = ...) -> None: ...
    class LateReward(_message.Message):
        __slots__ = ["decision", "node", "reward"]
        DECISION_FIELD_NUMBER: _ClassVar[int]
        NODE_FIELD_NUMBER: _ClassVar[int]
        REWARD_FIELD_NUMBER: _ClassVar[int]
        decision: int
        node: str
        reward: float
        def __init__(self, node: _Optional[str] = ..., decision: _Optional[int] = ..., reward: _Optional[float] = ...) -> None: ...
    CRASHED_FIELD_NUMBER: _ClassVar[int]
    DECISIONS_FIELD_NUMBER: _ClassVar[int]
    DETAILS_FIELD_NUMBER: _ClassVar[int]
    DUE_FIELD_NUMBER: _ClassVar[int]
    ELAPSED_FIELD_NUMBER: _ClassVar[int]
    ENDS_FIELD_NUMBER: _ClassVar[int]
    END_TERMINATED: News.End
    END_TRUNCATED: News.End
    END_UNSPECIFIED: News.End
    LATE_REWARDS_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    OBSERVATIONS_FIELD_NUMBER: _ClassVar[int]
    OVER_FIELD_NUMBER: _ClassVar[int]
    REWARDS_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    TEAM_REWARD_FIELD_NUMBER: _ClassVar[int]
    TIMES_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    TRUNCATED_FIELD_NUMBER: _ClassVar[int]
    crashed: bool
    decisions: _containers.RepeatedScalarFieldContainer[int]
    details: _containers.RepeatedCompositeFieldContainer[News.Detail]
    due: _containers.RepeatedScalarFieldContainer[str]
    elapsed: _containers.RepeatedScalarFieldContainer[float]
    ends: _containers.RepeatedScalarFieldContainer[News.End]
    late_rewards: _containers.RepeatedCompositeFieldContainer[News.LateReward]
    nodes: _containers.RepeatedScalarFieldContainer[str]
    observations: bytes
    over: bool
    rewards: _containers.RepeatedScalarFieldContainer[float]
    seed: int
    state: bytes
    team_reward: float
    time: float
    times: _containers.RepeatedScalarFieldContainer[float]
    truncated: bool
    def __init__(self, nodes: _Optional[_Iterable[str]] = ..., observations: _Optional[bytes] = ..., rewards: _Optional[_Iterable[float]] = ..., ends: _Optional[_Iterable[_Union[News.End, str]]] = ..., times: _Optional[_Iterable[float]] = ..., elapsed: _Optional[_Iterable[float]] = ..., decisions: _Optional[_Iterable[int]] = ..., details: _Optional[_Iterable[_Union[News.Detail, _Mapping]]] = ..., due: _Optional[_Iterable[str]] = ..., team_reward: _Optional[float] = ..., state: _Optional[bytes] = ..., over: bool = ..., truncated: bool = ..., crashed: bool = ..., seed: _Optional[int] = ..., time: _Optional[float] = ..., late_rewards: _Optional[_Iterable[_Union[News.LateReward, _Mapping]]] = ...) -> None: ...

class Result(_message.Message):
    __slots__ = ["condition", "end", "index", "metrics", "nodes", "seed", "sim_time"]
    class Metric(_message.Message):
        __slots__ = ["count", "last", "max", "min", "name", "node", "sum", "values", "weight", "weights"]
        COUNT_FIELD_NUMBER: _ClassVar[int]
        LAST_FIELD_NUMBER: _ClassVar[int]
        MAX_FIELD_NUMBER: _ClassVar[int]
        MIN_FIELD_NUMBER: _ClassVar[int]
        NAME_FIELD_NUMBER: _ClassVar[int]
        NODE_FIELD_NUMBER: _ClassVar[int]
        SUM_FIELD_NUMBER: _ClassVar[int]
        VALUES_FIELD_NUMBER: _ClassVar[int]
        WEIGHTS_FIELD_NUMBER: _ClassVar[int]
        WEIGHT_FIELD_NUMBER: _ClassVar[int]
        count: int
        last: float
        max: float
        min: float
        name: str
        node: str
        sum: float
        values: _containers.RepeatedScalarFieldContainer[float]
        weight: float
        weights: _containers.RepeatedScalarFieldContainer[float]
        def __init__(self, node: _Optional[str] = ..., name: _Optional[str] = ..., count: _Optional[int] = ..., sum: _Optional[float] = ..., min: _Optional[float] = ..., max: _Optional[float] = ..., last: _Optional[float] = ..., weight: _Optional[float] = ..., values: _Optional[_Iterable[float]] = ..., weights: _Optional[_Iterable[float]] = ...) -> None: ...
    class Node(_message.Message):
        __slots__ = ["end", "late_reward", "name", "steps", "total"]
        END_FIELD_NUMBER: _ClassVar[int]
        LATE_REWARD_FIELD_NUMBER: _ClassVar[int]
        NAME_FIELD_NUMBER: _ClassVar[int]
        STEPS_FIELD_NUMBER: _ClassVar[int]
        TOTAL_FIELD_NUMBER: _ClassVar[int]
        end: str
        late_reward: float
        name: str
        steps: int
        total: float
        def __init__(self, name: _Optional[str] = ..., steps: _Optional[int] = ..., total: _Optional[float] = ..., end: _Optional[str] = ..., late_reward: _Optional[float] = ...) -> None: ...
    CONDITION_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    METRICS_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    SIM_TIME_FIELD_NUMBER: _ClassVar[int]
    condition: str
    end: str
    index: int
    metrics: _containers.RepeatedCompositeFieldContainer[Result.Metric]
    nodes: _containers.RepeatedCompositeFieldContainer[Result.Node]
    seed: int
    sim_time: float
    def __init__(self, index: _Optional[int] = ..., seed: _Optional[int] = ..., nodes: _Optional[_Iterable[_Union[Result.Node, _Mapping]]] = ..., metrics: _Optional[_Iterable[_Union[Result.Metric, _Mapping]]] = ..., sim_time: _Optional[float] = ..., end: _Optional[str] = ..., condition: _Optional[str] = ...) -> None: ...
