// A model with no master, steered by one JSON list a line. It answers each with a line.
//   ["open", FILE], ["declare", NODES, SPACE, SPACE], ["decide", NODE, OBSERVATION, {EXTRAS}]
// An action is printed as its numbers, with those of a Dict in the order of its keys.
#include <cosimbridge/connection.h>

#include <iostream>

namespace {

void print(const cosim::Value& value)
{
    using Kind = cosim::Value::Kind;
    if (value.kind() == Kind::Dict) {
        for (const std::string& key : value.keys())
            print(value[key]);
    } else if (value.kind() == Kind::List) {
        for (std::size_t i = 0; i < value.size(); ++i)
            print(value[i]);
    } else {
        for (double number : value.asVector<double>())
            std::cout << ' ' << number;
    }
}

void obey(const cosim::Value& line, std::optional<cosim::GymConnection>& gym)
{
    const std::string verb = line[0].asString(), name = line[1].asString();
    if (verb == "open") {
        gym.emplace("", 0, name);
    } else if (!gym) {
        throw cosim::UsageError("no file is open");
    } else if (verb == "declare") {
        gym->declare(name, cosim::Space::read(line[2]), cosim::Space::read(line[3]));
    } else {
        cosim::Extras extras;
        if (line[3].has("action_mask")) extras.actionMask = line[3]["action_mask"];
        if (line[3].has("forced")) extras.forced = line[3]["forced"];
        if (const cosim::Action action = gym->decide(name, line[2], {}, extras)) print(*action);
    }
}

} // namespace

int main()
{
    std::optional<cosim::GymConnection> gym;
    std::cout.precision(17);
    for (std::string line; std::getline(std::cin, line); std::cout << '\n') {
        try {
            obey(cosim::Value::fromJson(line), gym);
        } catch (const cosim::Error& error) {
            std::cout << "error: ";
            for (char letter : std::string(error.what()))
                std::cout << (letter == '\n' ? ' ' : letter);
        }
    }
}
