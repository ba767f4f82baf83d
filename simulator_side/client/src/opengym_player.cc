#include "opengym_player.h"

#include <algorithm>

#include "codec.h"
#include "numbers.h"
#include "policy_file.h"

namespace cosim::opengym {

namespace {

using Form = Part::Form;
using Kind = Space::Layout::Kind;
using Numbers = std::vector<double>;

void flatten(const Part& value, Numbers& out)
{
    if (value.form == Form::Discrete) out.push_back(value.count);
    out.insert(out.end(), value.values.begin(), value.values.end());
    for (const Part& inner : value.parts)
        flatten(inner, out);
}

void flatten(const Value& value, Numbers& out)
{
    const Numbers own = value.kind() == Value::Kind::Numbers ? value.asVector() : Numbers();
    out.insert(out.end(), own.begin(), own.end());
    for (const Value& inner : ValueParts::items(value))
        flatten(inner, out);
}

/// Hands out the numbers of a flat value, from its start.
class Reader {
public:
    explicit Reader(const Numbers& numbers) : numbers_(numbers) {}

    Numbers take(std::size_t count)
    {
        if (count > numbers_.size() - at_) throw ProtocolError(misfit());
        at_ += count;
        return Numbers(numbers_.data() + at_ - count, numbers_.data() + at_);
    }

    void finish() const
    {
        if (at_ != numbers_.size()) throw ProtocolError(misfit());
    }

private:
    std::string misfit() const
    {
        return "a value of " + std::to_string(numbers_.size()) + " numbers does not fit its space";
    }

    const Numbers& numbers_;
    std::size_t at_ = 0;
};

Value valueOf(const Space& space, Reader& numbers)
{
    const Space::Layout& layout = space.layout();
    if (layout.parts.empty()) return numbers.take(countOf(layout.shape));
    std::vector<Value> items;
    for (const Space& part : layout.parts)
        items.push_back(valueOf(part, numbers));
    return layout.kind == Kind::Keyed ? ValueParts::dict(layout.keys, items) : Value(items);
}

/// Turns a space into a value of it, in the containers that the master would have sent.
void fill(Part& part, Reader& numbers, bool doubles)
{
    if (part.form == Form::Discrete) part.count = static_cast<std::int32_t>(numbers.take(1)[0]);
    if (part.form == Form::Box) {
        part.values = numbers.take(countOf(Shape(part.shape.begin(), part.shape.end())));
        if (part.numbers >= Part::Numbers::Float32)
            part.numbers = doubles ? Part::Numbers::Float64 : Part::Numbers::Float32;
    }
    for (Part& inner : part.parts)
        fill(inner, numbers, doubles);
}

} // namespace

Player::Player(const std::string& path, std::uint32_t lowestPort, std::uint32_t seed)
    : path_(path), layout_(PolicyFile(path).ns3Gym()),
      firstPort_(layout_.first_port() ? layout_.first_port() : lowestPort),
      connection_("", {}, path)
{
    if (layout_.ports().empty())
        throw UsageError("the policy file " + path + " is not from a run with kind = ns3-gym");
    connection_.noteOwnSeed(seed);
    for (const auto& port : layout_.ports()) {
        const pb::Declaration& declared = port.declaration();
        spaces_.push_back(
            {readSpace(declared.observation_space()), readSpace(declared.action_space())});
        connection_.declare(declared.nodes(), spaces_.back().observation, spaces_.back().action);
    }
}

void Player::open(std::uint32_t number, const std::string& opening, const Part& actions)
{
    const auto& known = layout_.ports();
    const auto found = std::find_if(known.begin(), known.end(), [&](const auto& port) {
        return std::int64_t(firstPort_) + port.offset() == number;
    });
    const std::string start = "the policy file " + path_, port = std::to_string(number);
    if (found == known.end()) throw UsageError(start + " has nothing for port " + port);
    if (found->opening() != opening)
        throw UsageError(start + " is for other spaces than those of port " + port);
    ports_.insert_or_assign(number, OpenPort{static_cast<int>(found - known.begin()), actions});
}

std::string Player::identify(int place, Numbers& numbers, double& id) const
{
    if (!layout_.has_id_place()) return layout_.ports(place).declaration().nodes();
    if (layout_.id_place() >= numbers.size()) return "";
    id = numbers[layout_.id_place()];
    numbers.erase(numbers.begin() + layout_.id_place());
    const std::string text = std::to_string(static_cast<long long>(id));
    auto name = layout_.names().find(text);
    if (name == layout_.names().end()) name = layout_.names().find("*");
    if (name == layout_.names().end()) throw ProtocolError("no node has the id " + text);
    return name->second + "[" + text + "]";
}

std::optional<Part> Player::step(std::uint32_t number, const Situation& situation)
{
    if (ended_) return {};
    OpenPort& port = ports_.at(number);
    const auto& byDefault = layout_.ports(port.place).default_action();
    Numbers seen, action(byDefault.begin(), byDefault.end());
    double id = 0;
    if (!port.over) {
        flatten(situation.observation, seen);
        const std::string node = identify(port.place, seen, id);
        // A port's first reward means nothing, since no action has earned it.
        if (!port.node.empty()) {
            const bool previous = layout_.reward_for_previous() || node.empty();
            connection_.reward(previous ? port.node : node, situation.reward);
        }
        port.node = node;
        port.over = situation.last;
    }
    if (situation.last) end(situation.gameOver);
    if (ended_) return {};
    if (!port.over) {
        Reader numbers(seen);
        const Value observation = valueOf(spaces_[port.place].observation, numbers);
        numbers.finish();
        if (const Action chosen = connection_.decide(port.node, observation, situation.time)) {
            action.clear();
            flatten(*chosen, action);
        }
    }
    if (layout_.has_action_id_place() && layout_.action_id_place() <= action.size())
        action.insert(action.begin() + layout_.action_id_place(), id);
    Part answer = port.actions;
    Reader numbers(action);
    fill(answer, numbers, layout_.doubles());
    return answer;
}

/// After one port's game over, another may still open. After the simulation's end, none.
void Player::end(bool gameOver)
{
    const bool more = gameOver && ports_.size() < spaces_.size();
    const auto isOver = [](const auto& entry) { return entry.second.over; };
    ended_ = !more && std::all_of(ports_.begin(), ports_.end(), isOver);
    if (ended_) connection_.endEpisode({}, gameOver ? Ending::Terminated : Ending::Truncated);
}

} // namespace cosim::opengym
