"""A model in which vehicles come, go and return, with gaps where none is there."""

# Each node earns its action. car[0] and car[1] live twice. The RSU comes late, and stays until
# the time limit, as does the last vehicle.
TRAFFIC = """
gym.declare("rsu", Discrete(50), Discrete(3))
gym.declare("car[*]", Box(0, 50, (2,)), ACT)
gym.declare_state(Box(1, 50, (2,)))
random, now = np.random.default_rng(gym.seed), 0

def ask(*nodes):
    global now
    now += 1
    gym.state([now, len(nodes)])
    seen = {node: now if node == "rsu" else [now, random.random()] for node in nodes}
    masks = {node: [1, 1, 0, 1] for node in nodes if node != "rsu"}
    for node, action in gym.decide_many(seen, time=now, action_mask=masks).items():
        note(gym.seed, node, action)
        gym.reward(node, action or 0, decision=gym.last_decision(node))

def leave(node):
    gym.leave(node, [now, 7], time=now)

ask("car[0]"); ask("car[1]", "car[0]"); leave("car[0]"); ask("car[1]"); leave("car[1]")
gym.alive(time=now)
ask("car[0]"); leave("car[0]")
gym.alive(time=now)
ask("car[2]"); ask("rsu", "car[1]"); ask("rsu"); leave("car[2]"); ask("car[1]")
gym.end_episode(time=now, truncated=True)
"""

#: The times at which each life decides.
LIVES = {
    "car[0]": [1, 2],
    "car[1]": [2, 3],
    "car[0]#2": [4],
    "car[2]": [5],
    "rsu": [6, 7],
    "car[1]#2": [6, 8],
}
TRUNCATED = {"rsu", "car[1]#2"}
