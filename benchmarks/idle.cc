// A simulator that does no work, but sends what a real model sends. Its nodes ask in no fixed
// order, with 16 floats out and one discrete action in. Each decision has a metric, and a reward
// that is credited to it some decisions later. Its parameters: nodes, batch (nodes a message),
// messages, and these three.
//   passing=1  each node is a new vehicle, which leaves after its decision
//   pause=MS   it sleeps before each message
//   fresh=1    it exits after one episode
// With no master, they come from environment variables of these names.
#include <chrono>
#include <cstdlib>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "cosimbridge/connection.h"

namespace {

long parameter(const cosim::GymConnection& gym, const char* name, long otherwise)
{
    if (!gym.hasMaster() && std::getenv(name)) return std::stol(std::getenv(name));
    const auto found = gym.terms().parameters.find(name);
    return found == gym.terms().parameters.end() ? otherwise : std::stol(found->second);
}

/// A decision that has yet to earn its reward.
struct Task {
    std::string node;
    std::int64_t decision;
};

void simulate(cosim::GymConnection& gym)
{
    const long nodes = parameter(gym, "nodes", 8), batch = parameter(gym, "batch", 1);
    const long messages = parameter(gym, "messages", 1000), pause = parameter(gym, "pause", 0);
    const bool passing = parameter(gym, "passing", 0);
    gym.declare(passing ? "n[*]" : "n[0.." + std::to_string(nodes - 1) + "]",
                cosim::Space::box(0, 1, {16}), cosim::Space::discrete(4));
    std::minstd_rand random(gym.seed() + 1);
    std::vector<float> seen(16);
    std::vector<cosim::Query> queries(batch, {"", seen});
    std::vector<Task> tasks;
    const auto finishTask = [&] {
        std::swap(tasks[random() % tasks.size()], tasks.back());
        gym.reward(tasks.back().node, 1, tasks.back().decision);
        tasks.pop_back();
    };
    for (long message = 0; message < messages; ++message) {
        if (pause) std::this_thread::sleep_for(std::chrono::milliseconds(pause));
        // Each node asks once at the start, so that every agent plays.
        long next = passing || message < nodes ? message : random() % nodes;
        for (cosim::Query& query : queries) {
            query.node = "n[" + std::to_string(passing ? next++ : next++ % nodes) + "]";
            for (float& value : seen)
                value = (random() % 1024) / 1024.0f;
            query.observation = seen;
        }
        gym.decideMany(queries, message);
        for (const cosim::Query& query : queries) {
            gym.metric("delay", seen[0], query.node);
            tasks.push_back({query.node, gym.lastDecision(query.node)});
            if (passing || tasks.size() > 4) finishTask();
            if (passing) gym.leave(query.node);
        }
    }
    while (!tasks.empty())
        finishTask();
    gym.endEpisode();
}

} // namespace

int main()
{
    cosim::GymConnection gym;
    if (parameter(gym, "fresh", 0))
        gym.episode([&] { simulate(gym); });
    else
        gym.episodes([&] { simulate(gym); });
}
