// A simulator that does no work: 16 floats out, one discrete action in, and a reward for each.
// Its parameters: nodes, batch (nodes a message), messages, and these three.
//   passing=1  each node is a new vehicle, which leaves after its decision
//   pause=MS   it sleeps before each message
//   fresh=1    it exits after one episode
#include <chrono>
#include <string>
#include <thread>
#include <vector>

#include "cosimbridge/connection.h"

namespace {

long parameter(const cosim::GymConnection& gym, const char* name, long otherwise)
{
    const auto found = gym.terms().parameters.find(name);
    return found == gym.terms().parameters.end() ? otherwise : std::stol(found->second);
}

void simulate(cosim::GymConnection& gym)
{
    const long nodes = parameter(gym, "nodes", 1), batch = parameter(gym, "batch", 1);
    const long messages = parameter(gym, "messages", 1000), pause = parameter(gym, "pause", 0);
    const bool passing = parameter(gym, "passing", 0);
    gym.declare(passing ? "n[*]" : "n[0.." + std::to_string(nodes - 1) + "]",
                cosim::Space::box(0, 1, {16}), cosim::Space::discrete(4));
    std::vector<cosim::Query> queries(batch, {"", std::vector<float>(16, 0.5f)});
    for (long message = 0, next = 0; message < messages; ++message) {
        if (pause) std::this_thread::sleep_for(std::chrono::milliseconds(pause));
        for (cosim::Query& query : queries)
            query.node = "n[" + std::to_string(passing ? next++ : next++ % nodes) + "]";
        const std::vector<cosim::Action> actions = gym.decideMany(queries, message);
        for (long i = 0; i < batch; ++i) {
            gym.reward(queries[i].node, actions[i] ? 1 : 0);
            if (passing) gym.leave(queries[i].node);
        }
    }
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
