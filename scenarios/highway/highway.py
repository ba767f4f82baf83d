"""Task offloading on a highway with four road-side units (RSUs), as a discrete-event model.

Vehicles drive past the RSUs and produce tasks with deadlines. A vehicle computes a task itself or
sends it to the nearest RSU. That RSU computes it, passes it to a neighbour, or sends it to the
cloud over a backhaul that all RSUs share. Traffic is jammed near rsu[1], which loads it most.

The master's transfers, such as model updates, share the radios and the backhaul with the tasks.
Any id that is no RSU and no vehicle stands for the cloud.

Work is in gigacycles, sizes in megabits, times in seconds and distances in metres.
"""

import math
import random
import sys
from collections.abc import Generator
from dataclasses import dataclass, fields
from typing import Any

import simpy
from gymnasium.spaces import Box, Discrete

from cosimbridge.sim import GymConnection, TransferOrder

Steps = Generator[simpy.Event, Any, None]

RSUS = 4
RSU_NAMES = [f"rsu[{i}]" for i in range(RSUS)]
SEGMENT = 250.0  # The stretch of road that one RSU covers.
SPEEDS = (25.0, 9.0, 18.0, 33.0)  # On each segment.
HOP = 0.02  # To a neighbouring RSU.
CLOUD_ROUND_TRIP = 0.12
CLOUD_CPU = 40.0
BYTE = 8e-6  # In megabits.
PIECE = 0.1  # A transfer goes in pieces that each take a link for so long.

COMPUTE, PASS, CLOUD = range(3)  # An RSU's actions.
LOCAL, OFFLOAD = range(2)  # A vehicle's.

# An RSU sees the task's work, size and remaining time, and the seconds of work that wait at
# itself, at its less busy neighbour and on the backhaul.
RSU_OBSERVATION = Box(0, 5, (6,))
# A vehicle sees the task's work, size and deadline, and the seconds of work that wait at itself
# and at the nearest RSU.
CAR_OBSERVATION = Box(0, 5, (5,))


@dataclass
class Parameters:
    """Set these in [simulator.parameters]."""

    duration: float = 60.0
    arrival_rate: float = 0.4  # Vehicles a second.
    task_rate: float = 1.5  # Tasks a second, for each vehicle.
    rsu_cpu: float = 6.0
    car_cpu: float = 1.0
    uplink: float = 100.0  # Megabits a second, from a vehicle to its RSU.
    backhaul: float = 14.0  # Megabits a second, for all RSUs together.

    @classmethod
    def read(cls, given: dict[str, str]) -> "Parameters":
        known = [field.name for field in fields(cls)]
        values = {}
        for name, text in given.items():
            if name not in known:
                sys.exit(f"the highway has no parameter {name}; it has {', '.join(known)}")
            try:
                values[name] = float(text)
            except ValueError:
                values[name] = 0.0
            if not 0 < values[name] < 1e9:
                sys.exit(f"the parameter {name} is {text}, expected a number above zero")
        return cls(**values)


@dataclass(eq=False)
class Task:
    work: float
    size: float
    born: float
    deadline: float  # Seconds after `born`.
    car: str
    car_decision: int = 0
    rsu: str | None = None
    rsu_decision: int = 0
    # When it will be done. On its way to an RSU: when that would have it done, as things stand.
    done_at: float = 0.0

    @property
    def delay(self) -> float:
        return self.done_at - self.born

    @property
    def reward(self) -> float:
        """Up to 1 for being early, and -1 for being late."""
        return -1.0 if self.delay > self.deadline else 1 - self.delay / self.deadline


class Server:
    """A processor or a link that serves first come, first served."""

    def __init__(self, env: simpy.Environment, rate: float) -> None:
        self._env, self.rate = env, rate
        self._free_at = 0.0
        self.turn = simpy.Resource(env)  # Transfers go one after another.

    @property
    def backlog(self) -> float:
        return max(self._free_at - self._env.now, 0.0)

    def time_for(self, amount: float) -> float:
        return self.backlog + amount / self.rate

    def serve(self, amount: float) -> simpy.Event:
        wait = self.time_for(amount)
        self._free_at = self._env.now + wait
        return self._env.timeout(wait)


class Radio:
    """One RSU's cell. Tasks have a channel each, and a transfer takes all of them at once."""

    def __init__(self, env: simpy.Environment, rate: float) -> None:
        self._env, self.rate = env, rate
        self.turn = simpy.Resource(env)  # Transfers go one after another.
        self._transfers_end = self._all_end = 0.0

    def take_for_task(self, size: float) -> float:
        """Returns the seconds until it has arrived."""
        wait = max(self._transfers_end - self._env.now, 0.0) + size / self.rate
        self._all_end = max(self._all_end, self._env.now + wait)
        return wait

    def serve(self, size: float) -> simpy.Event:
        """A piece of a transfer."""
        wait = max(self._all_end - self._env.now, 0.0) + size / self.rate
        self._transfers_end = self._all_end = self._env.now + wait
        return self._env.timeout(wait)


class Highway:
    def __init__(self, gym: GymConnection, parameters: Parameters) -> None:
        self.gym, self.parameters = gym, parameters
        self.env = simpy.Environment()
        self.random = random.Random(gym.seed)
        self.rsus = [Server(self.env, parameters.rsu_cpu) for _ in range(RSUS)]
        self.backhaul = Server(self.env, parameters.backhaul)
        self.radios = [Radio(self.env, parameters.uplink) for _ in range(RSUS)]
        # The segment of each vehicle, from the front of the road to its back.
        self.on_road: dict[str, int] = {}
        self.alarm: float | None = None
        self.unfinished: list[Task] = []
        # The transfers under way, each with the bytes that have left its source.
        self.carried: dict[TransferOrder, int] = {}

    def run(self) -> None:
        self.gym.declare(f"rsu[0..{RSUS - 1}]", RSU_OBSERVATION, Discrete(3))
        self.gym.declare("car[*]", CAR_OBSERVATION, Discrete(2))
        self.gym.on_transfer(self.start)
        self.gym.on_cancel(self.carried.pop)
        for rsu, name in enumerate(RSU_NAMES):
            self.gym.neighbours(name, [RSU_NAMES[i] for i in (rsu - 1, rsu + 1) if 0 <= i < RSUS])
        end = self.env.timeout(self.parameters.duration)
        self.env.process(self.arrivals())
        while not end.processed:
            self.env.step()
            if (alarm := self.gym.wake_at) is not None and alarm != self.alarm:
                self.alarm = alarm
                self.env.process(self.wake_master(alarm))
        # These count too, or the longest queue would hide the most late tasks.
        for task in list(self.unfinished):
            self.finish(task)
        self.gym.end_episode(time=self.env.now, truncated=True)

    def arrivals(self) -> Steps:
        # Arrivals begin one crossing before time 0, so that the road is full from the start.
        entry, number = -sum(SEGMENT / speed for speed in SPEEDS), 0
        while True:
            entry += self.random.expovariate(self.parameters.arrival_rate)
            yield self.env.timeout(max(entry - self.env.now, 0))
            # Each vehicle has its own random numbers, so every policy meets the same tasks.
            own = random.Random(self.random.getrandbits(64))
            self.env.process(self.drive(f"car[{number}]", entry, own))
            number += 1

    def drive(self, car: str, entry: float, own: random.Random) -> Steps:
        env, cpu = self.env, Server(self.env, self.parameters.car_cpu)
        border = entry
        for rsu, speed in enumerate(SPEEDS):
            border += SEGMENT / speed
            self.enter(car, rsu)
            while env.now + (gap := own.expovariate(self.parameters.task_rate)) < border:
                yield env.timeout(gap)
                work, size = own.uniform(0.2, 1.4), own.uniform(0.3, 3.0)
                task = Task(work, size, env.now, own.uniform(0.4, 1.0), car)
                env.process(self.at_vehicle(task, cpu, rsu))
            yield env.timeout(max(border - env.now, 0))
        for task in self.unfinished:
            if task.car == car:  # No reward can reach it later.
                self.gym.reward(car, task.reward, decision=task.car_decision)
        del self.on_road[car]
        self.gym.leave(car, time=env.now)

    def enter(self, car: str, rsu: int) -> None:
        """A vehicle reaches its RSU, and the vehicles just ahead of it and behind it."""
        self.on_road[car] = rsu
        cars = list(self.on_road)
        place = cars.index(car)
        # One that enters the road is also new to the one ahead.
        for i in (place - 1, place) if place and not rsu else (place,):
            others = cars[max(i - 1, 0) : i] + cars[i + 1 : i + 2]
            self.gym.neighbours(cars[i], [RSU_NAMES[self.on_road[cars[i]]], *others])

    def at_vehicle(self, task: Task, cpu: Server, rsu: int) -> Steps:
        seen = [task.work, task.size, task.deadline, cpu.backlog, self.rsus[rsu].backlog]
        action = self.gym.decide(task.car, clip(seen), time=self.env.now)
        task.car_decision = self.gym.last_decision(task.car)
        self.unfinished.append(task)
        if action is None:  # The model's own rule: keep what will surely be in time.
            action = LOCAL if cpu.time_for(task.work) < 0.6 * task.deadline else OFFLOAD
        if action == LOCAL:
            yield from self.compute(task, cpu)
        else:
            yield self.send(task, self.rsus[rsu], self.radios[rsu].take_for_task(task.size))
            yield from self.at_rsu(task, rsu)
        self.finish(task)

    def at_rsu(self, task: Task, rsu: int) -> Steps:
        env, node, here = self.env, f"rsu[{rsu}]", self.rsus[rsu]
        neighbours = [self.rsus[i] for i in (rsu - 1, rsu + 1) if 0 <= i < RSUS]
        neighbour = min(neighbours, key=lambda server: server.backlog)
        left = task.born + task.deadline - env.now
        seen = [task.work, task.size, left, here.backlog, neighbour.backlog, self.backhaul.backlog]
        action = self.gym.decide(node, clip(seen), time=env.now)
        task.rsu, task.rsu_decision = node, self.gym.last_decision(node)
        in_cloud = CLOUD_ROUND_TRIP + task.work / CLOUD_CPU
        if action is None:  # The model's own rule: wherever the task will finish first.
            times = [
                here.time_for(task.work),
                HOP + neighbour.time_for(task.work),
                self.backhaul.time_for(task.size) + in_cloud,
            ]
            action = times.index(min(times))
        if action == COMPUTE:
            yield from self.compute(task, here)
        elif action == PASS:
            yield self.send(task, neighbour, HOP)
            yield from self.compute(task, neighbour)
        else:
            task.done_at = env.now + self.backhaul.time_for(task.size) + in_cloud
            yield self.backhaul.serve(task.size)
            yield env.timeout(in_cloud)

    def send(self, task: Task, rsu: Server, seconds: float) -> simpy.Event:
        task.done_at = self.env.now + seconds + rsu.time_for(task.work)
        return self.env.timeout(seconds)

    def compute(self, task: Task, cpu: Server) -> Steps:
        task.done_at = self.env.now + cpu.time_for(task.work)
        yield cpu.serve(task.work)

    def wake_master(self, time: float) -> Steps:
        while self.env.now < time:  # A sum of two floats can fall just short.
            yield self.env.timeout(time - self.env.now)
        if self.gym.wake_at == time:
            self.gym.alive(time=self.env.now)

    def start(self, transfer: TransferOrder) -> None:
        self.carried[transfer] = 0
        self.gym.sent(transfer, 0)
        self.env.process(self.carry(transfer))

    def carry(self, transfer: TransferOrder) -> Steps:
        """By radio at an end that is a vehicle, and by wire between RSUs and to the cloud."""
        env, source, destination = self.env, transfer.source, transfer.destination
        from_car, to_car = source.startswith("car["), destination.startswith("car[")
        start = self.place_of(source)
        arrived = not from_car or (yield from self.over_link(transfer, source))
        if arrived and not (from_car and to_car):
            end = self.place_of(destination)
            if start != end:
                arrived = yield from self.over_link(transfer)
                in_cloud = start is None or end is None
                yield env.timeout(CLOUD_ROUND_TRIP / 2 if in_cloud else HOP)
            if arrived and to_car:
                arrived = yield from self.over_link(transfer, destination)
        if self.carried.pop(transfer, None) is None:  # It has been cancelled.
            return
        if arrived and (not to_car or destination in self.on_road):
            self.gym.delivered(transfer, time=env.now)
        else:
            self.gym.lost(transfer, time=env.now)

    def place_of(self, node: str) -> int | None:
        """The number of its RSU, or None for the cloud."""
        return RSU_NAMES.index(node) if node in RSU_NAMES else self.on_road.get(node)

    def over_link(
        self, transfer: TransferOrder, car: str = ""
    ) -> Generator[simpy.Event, Any, bool]:
        """The backhaul, or a vehicle's radio. That fails if it leaves the cell before the end."""
        rsu = self.on_road.get(car)
        if car and rsu is None:
            return False
        link, done = self.backhaul if rsu is None else self.radios[rsu], 0
        with link.turn.request() as turn:
            yield turn
            while transfer in self.carried and self.on_road.get(car) == rsu:
                if done == transfer.size:
                    return True
                piece = min(math.ceil(PIECE * link.rate / BYTE), transfer.size - done)
                done += piece
                self.carried[transfer] = max(self.carried[transfer], done)
                self.gym.sent(transfer, self.carried[transfer])
                yield link.serve(piece * BYTE)
        return False

    def finish(self, task: Task) -> None:
        gym = self.gym
        self.unfinished.remove(task)
        if task.rsu:
            gym.reward(task.rsu, task.reward, decision=task.rsu_decision)
        if task.car in self.on_road:
            gym.reward(task.car, task.reward, decision=task.car_decision)
        for node in [None, task.car, task.rsu] if task.rsu else [None, task.car]:
            gym.metric("delay", task.delay, node=node)
            gym.metric("missed", task.delay > task.deadline, node=node)


def clip(values: list[float]) -> list[float]:
    return [min(max(value, 0.0), 5.0) for value in values]


def main() -> None:
    with GymConnection() as gym:
        for episode in gym.episodes():
            with episode:
                Highway(gym, Parameters.read(gym.parameters)).run()


if __name__ == "__main__":
    main()
