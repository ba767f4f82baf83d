#include "cosimbridge/opengym-port.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <sstream>

#include "cosimbridge/errors.h"
#include "cosimbridge/wire/ns3_gym.pb.h"
#include "link.h"
#include "opengym_player.h"

namespace cosim::opengym {

namespace {

namespace wire = cosimbridge::ns3_gym;
using Form = Part::Form;
using Numbers = Part::Numbers;

wire::Bounds boundsOf(const Part& box)
{
    wire::Bounds bounds;
    bounds.set_numbers(static_cast<wire::Numbers>(box.numbers));
    bounds.mutable_dimensions()->Add(box.shape.begin(), box.shape.end());
    if (box.low.size() == 1 && box.high.size() == 1) {
        bounds.set_lowest(box.low[0]);
        bounds.set_highest(box.high[0]);
    } else {
        bounds.mutable_each_lowest()->Add(box.low.begin(), box.low.end());
        bounds.mutable_each_highest()->Add(box.high.begin(), box.high.end());
    }
    return bounds;
}

template <typename T>
void fill(google::protobuf::RepeatedField<T>* list, const std::vector<double>& values)
{
    list->Reserve(static_cast<int>(values.size()));
    for (double value : values)
        list->Add(static_cast<T>(value));
}

wire::Array arrayOf(const Part& box)
{
    wire::Array array;
    array.set_numbers(static_cast<wire::Numbers>(box.numbers));
    if (box.numbers == Numbers::Int32) fill(array.mutable_int32s(), box.values);
    if (box.numbers == Numbers::UInt32) fill(array.mutable_uint32s(), box.values);
    if (box.numbers == Numbers::Float32) fill(array.mutable_float32s(), box.values);
    if (box.numbers == Numbers::Float64) fill(array.mutable_float64s(), box.values);
    return array;
}

void write(const Part& part, bool isSpace, wire::Part& out)
{
    if (part.form == Form::None) return;
    out.set_form(static_cast<wire::Form>(part.form));
    out.set_key(part.key);
    const auto pack = [&](const google::protobuf::MessageLite& content, const char* ofSpace,
                          const char* ofValue) {
        std::string& tag = *out.mutable_packed()->mutable_tag();
        tag.assign("type.googleapis.com/ns3opengym.").append(isSpace ? ofSpace : ofValue);
        content.SerializeToString(out.mutable_packed()->mutable_content());
    };
    if (part.form == Form::Discrete) {
        wire::Count count;
        count.set_number(part.count);
        pack(count, "DiscreteSpace", "DiscreteDataContainer");
    } else if (part.form == Form::Box && isSpace) {
        pack(boundsOf(part), "BoxSpace", "");
    } else if (part.form == Form::Box) {
        pack(arrayOf(part), "", "BoxDataContainer");
    } else {
        wire::Parts parts;
        for (const Part& inner : part.parts)
            write(inner, isSpace, *parts.add_parts());
        if (part.form == Form::Tuple)
            pack(parts, "TupleSpace", "TupleDataContainer");
        else
            pack(parts, "DictSpace", "DictDataContainer");
    }
}

template <typename Message>
Message parse(const std::string& data)
{
    Message message;
    if (!message.ParseFromString(data)) throw ProtocolError("the agent's answer cannot be read");
    return message;
}

Part readValue(const wire::Part& message)
{
    Part part;
    part.key = message.key();
    if (!wire::Form_IsValid(message.form())) return part;
    part.form = static_cast<Form>(message.form());
    const std::string& content = message.packed().content();
    if (part.form == Form::Discrete) {
        part.count = parse<wire::Count>(content).number();
    } else if (part.form == Form::Box) {
        const auto array = parse<wire::Array>(content);
        const auto take = [&](Numbers numbers, const auto& list) {
            part.numbers = numbers;
            part.values.assign(list.begin(), list.end());
        };
        switch (array.numbers()) {
        case wire::NUMBERS_INT32:
            take(Numbers::Int32, array.int32s());
            break;
        case wire::NUMBERS_UINT32:
            take(Numbers::UInt32, array.uint32s());
            break;
        case wire::NUMBERS_FLOAT64:
            take(Numbers::Float64, array.float64s());
            break;
        default:
            take(Numbers::Float32, array.float32s());
        }
    } else {
        const auto parts = parse<wire::Parts>(content);
        for (const wire::Part& inner : parts.parts())
            part.parts.push_back(readValue(inner));
    }
    return part;
}

/// The episode's seed that --simSeed stands for. The model reads that option, and may keep it.
std::optional<std::uint32_t> simSeed()
{
    const std::string option = "--simSeed=";
    std::ifstream words("/proc/self/cmdline");
    for (std::string word; std::getline(words, word, '\0');) {
        if (word.rfind(option, 0) == 0)
            return std::strtoull(word.c_str() + option.size(), nullptr, 10) % (1u << 31);
    }
    return {};
}

/// What all ports of a program share. It is never freed, since static objects may still use it.
struct Program {
    /// The ports at which the launching master listens. One local link stands for them all.
    std::vector<std::uint32_t> offered;
    std::shared_ptr<Link> local;
    std::optional<Player> player;
    /// The lowest port that the model has made.
    std::uint32_t lowest = UINT32_MAX;

    Program()
    {
        std::istringstream list(environment("COSIM_NS3_GYM_PORTS"));
        for (std::uint32_t port; list >> port;)
            offered.push_back(port);
    }
};

Program& program()
{
    static Program* const only = new Program;
    return *only;
}

} // namespace

struct Port::State {
    std::uint32_t number = 0;
    /// Empty while a policy file plays.
    std::shared_ptr<Link> link;
    /// On a link that serves several ports, each message starts with its port's place.
    std::string place;

    void connect()
    {
        Program& all = program();
        const auto found = std::find(all.offered.begin(), all.offered.end(), number);
        if (found != all.offered.end()) {
            if (!all.local) all.local = openLocalLink(environment("COSIM_LOCAL_ADDRESS"));
            link = all.local;
            if (link && all.offered.size() > 1)
                place.assign(1, static_cast<char>(found - all.offered.begin()));
        } else {
            std::cerr << "waiting for an agent at port " << number << std::endl;
        }
        if (!link) link = openRequestLink("tcp://127.0.0.1:" + std::to_string(number));
    }

    std::string call(const google::protobuf::MessageLite& message)
    {
        std::string data = place;
        message.AppendToString(&data);
        return link->call(data);
    }
};

Port::Port(std::uint32_t number) : state_(std::make_unique<State>())
{
    state_->number = number;
    program().lowest = std::min(program().lowest, number);
}

Port::~Port() = default;

bool Port::open(const Part& observations, const Part& actions, std::uint32_t run)
{
    wire::Opening opening;
    write(observations, true, *opening.mutable_observations());
    write(actions, true, *opening.mutable_actions());
    Program& all = program();
    const std::string file = environment("COSIM_POLICY");
    if (all.offered.empty() && !file.empty()) {
        if (!all.player) all.player.emplace(file, all.lowest, simSeed().value_or(run));
        all.player->open(state_->number, opening.SerializeAsString(), actions);
        return true;
    }
    state_->connect();
    return !parse<wire::Welcome>(state_->call(opening)).quit();
}

std::optional<Part> Port::step(const Situation& situation)
{
    if (!state_->link) return program().player->step(state_->number, situation);
    wire::Situation message;
    write(situation.observation, false, *message.mutable_observation());
    message.set_reward(situation.reward);
    message.set_last(situation.last);
    message.set_game_over(situation.gameOver);
    message.set_text(situation.text);
    message.set_time(situation.time);
    const auto order = parse<wire::Order>(state_->call(message));
    if (order.quit()) return {};
    return readValue(order.action());
}

} // namespace cosim::opengym
