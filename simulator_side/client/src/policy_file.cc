#include "policy_file.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <fstream>

#include "codec.h"
#include "numbers.h"

namespace cosim {

namespace {

using Kind = Space::Layout::Kind;

const std::string magic = "COSIMPOL";
constexpr std::uint32_t formatVersion = 2;
constexpr std::size_t headerBytes = 20, maxFileBytes = 64u << 20;
constexpr std::size_t maxTerms = 100000, maxTermBytes = 1024;
constexpr int maxLayers = 64, maxDepth = 16, maxParts = 10000, maxDimensions = 16;

/// What follows the header. A Misfit's text goes on from the file's name.
std::string readBody(const std::string& path)
{
    std::ifstream file(path, std::ios::binary);
    const auto read = [&](std::size_t most) {
        std::string data(most, '\0');
        file.read(data.data(), static_cast<std::streamsize>(most));
        if (!file.is_open() || file.bad())
            throw Misfit("cannot be read: " + std::string(std::strerror(errno)));
        data.resize(static_cast<std::size_t>(file.gcount()));
        return data;
    };
    const std::string header = read(headerBytes);
    if (magic.rfind(header.substr(0, magic.size()), 0) != 0)
        throw Misfit("was not written by `cosim export --format cosim`");
    if (header.size() < headerBytes) throw Misfit("is cut short");
    std::uint32_t numbers[3];
    std::memcpy(numbers, &header[magic.size()], sizeof numbers);
    const auto [version, length, checksum] = numbers;
    if (version > formatVersion) {
        throw Misfit("has version " + std::to_string(version) +
                     ", and this cosimbridge reads up to " + std::to_string(formatVersion) +
                     "; install a later one");
    }
    if (length > maxFileBytes - headerBytes) throw Misfit("has more than 64 MiB");
    std::string body = read(length + 1);
    if (body.size() < length) throw Misfit("is cut short");
    if (!version || body.size() > length || crc32(body) != checksum)
        throw Misfit("is damaged: its header does not fit its content");
    return body;
}

template <typename Message>
Shape readShape(const Message& message)
{
    if (message.shape_size() > maxDimensions) throw Misfit("an array has more than 16 dimensions");
    return Shape(message.shape().begin(), message.shape().end());
}

Space readBox(const pb::Space::Box& box)
{
    if (!box.dtype() || !pb::DType_IsValid(box.dtype())) throw Misfit("a dtype is unknown");
    const auto dtype = static_cast<DType>(box.dtype());
    const Shape shape = readShape(box);
    const auto bound = [&](const std::string& data) {
        if (data.size() == sizeOf(dtype)) return Value::array(dtype, {}, data.data());
        if (data.empty() || data.size() != countOf(shape) * sizeOf(dtype))
            throw Misfit("a bound does not fit its Box");
        return Value::array(dtype, shape, data.data());
    };
    return Space::box(bound(box.low()), bound(box.high()), shape, dtype);
}

Space readMultiDiscrete(const pb::Space::MultiDiscrete& multi)
{
    const auto count = static_cast<std::size_t>(multi.nvec_size());
    const Shape shape = multi.shape_size() ? readShape(multi) : Shape{count};
    if (!count || countOf(shape) != count ||
        (multi.start_size() && multi.start_size() != multi.nvec_size()))
        throw Misfit("the nvec, start and shape of a MultiDiscrete do not agree");
    const auto array = [&](const auto& numbers) {
        return numbers.empty() ? Value() : Value::array(DType::Int64, shape, numbers.data());
    };
    return Space::multiDiscrete(array(multi.nvec()), array(multi.start()));
}

Space readSpace(const pb::Space& message, int depth, int& parts)
{
    if (depth > maxDepth) throw Misfit("a space is nested more than 16 deep");
    if (++parts > maxParts) throw Misfit("a space has more than 10,000 parts");
    if (message.has_box()) return readBox(message.box());
    if (message.has_discrete())
        return Space::discrete(message.discrete().n(), message.discrete().start());
    if (message.has_multi_discrete()) return readMultiDiscrete(message.multi_discrete());
    if (message.has_multi_binary()) return Space::multiBinary(readShape(message.multi_binary()));
    std::vector<Space> inner;
    for (const auto& part : message.has_dict() ? message.dict().spaces() : message.tuple().spaces())
        inner.push_back(readSpace(part, depth + 1, parts));
    if (!message.has_dict()) return Space::tuple(std::move(inner));
    if (message.dict().keys_size() != message.dict().spaces_size())
        throw Misfit("a Dict needs a space for each key");
    std::vector<std::pair<std::string, Space>> keyed;
    for (const std::string& key : message.dict().keys())
        keyed.emplace_back(key, inner[keyed.size()]);
    return Space::dict(std::move(keyed));
}

/// How many numbers stand for a value. As a float, since choices can add up past any integer.
double widthOf(const Space& space, bool eachChoice, bool eachBit)
{
    const Space::Layout& layout = space.layout();
    double width = 0;
    for (const Space& part : layout.parts)
        width += widthOf(part, eachChoice, eachBit);
    for (std::int64_t count : layout.choices)
        width += eachChoice ? static_cast<double>(count) : 1;
    if (width > 0) return width;
    return static_cast<double>(countOf(layout.shape)) *
           (eachBit && layout.kind == Kind::MultiBinary ? 2 : 1);
}

std::vector<double> readNumbers(const std::string& data, double count, const std::string& name)
{
    if (static_cast<double>(data.size()) != count * sizeof(double)) {
        throw Misfit(name + " has " + show(data.size() / 8.0L) + " numbers, expected " +
                     show(count));
    }
    std::vector<double> numbers(data.size() / sizeof(double));
    std::copy(data.begin(), data.end(), reinterpret_cast<char*>(numbers.data()));
    if (!std::all_of(numbers.begin(), numbers.end(), [](double x) { return std::isfinite(x); }))
        throw Misfit(name + " holds NaN or infinity");
    return numbers;
}

std::vector<DensePolicy::Dense>
readLayers(const google::protobuf::RepeatedPtrField<pb::DenseLayer>& messages, double width,
           double outputs, const std::string& kind)
{
    std::vector<DensePolicy::Dense> layers;
    for (const pb::DenseLayer& layer : messages) {
        const std::string name = " of " + kind + " " + std::to_string(layers.size());
        if (!layer.activation() || !pb::Activation_IsValid(layer.activation()))
            throw Misfit("the activation" + name + " is unknown");
        const double inputs = width;
        width = layers.size() + 1 == static_cast<std::size_t>(messages.size())
                    ? outputs
                    : static_cast<double>(std::max<std::size_t>(layer.bias().size() / 8, 1));
        layers.push_back({readNumbers(layer.weights(), inputs * width, "the weight" + name),
                          readNumbers(layer.bias(), width, "the bias" + name), layer.activation()});
    }
    return layers;
}

} // namespace

std::uint32_t crc32(const std::string& data)
{
    static const auto table = [] {
        std::array<std::uint32_t, 256> rests{};
        for (std::uint32_t byte = 0; byte < rests.size(); ++byte) {
            std::uint32_t rest = byte;
            for (int bit = 0; bit < 8; ++bit)
                rest = rest >> 1 ^ (rest & 1 ? 0xedb88320 : 0);
            rests[byte] = rest;
        }
        return rests;
    }();
    std::uint32_t sum = ~0u;
    for (unsigned char byte : data)
        sum = table[(sum ^ byte) & 0xff] ^ sum >> 8;
    return ~sum;
}

Space readSpace(const pb::Space& message)
{
    int parts = 0;
    return readSpace(message, 0, parts);
}

DensePolicy::DensePolicy(const pb::ExportedPolicy& message)
    : spaces{readSpace(message.observation_space()), readSpace(message.action_space())},
      clip(message.clip()), byLargest(message.choose() == pb::CHOICE_RULE_LARGEST)
{
    if (!byLargest && message.choose() != pb::CHOICE_RULE_NEAREST)
        throw Misfit("the rule of choice is unknown");
    if (!message.layers_size() || message.layers_size() > maxLayers)
        throw Misfit("a policy has 1 to 64 layers, not " + std::to_string(message.layers_size()));
    const double width = widthOf(spaces.observation, true, false);
    const double normalized = message.mean().empty() ? 0 : width;
    mean = readNumbers(message.mean(), normalized, "mean");
    deviation = readNumbers(message.deviation(), normalized, "deviation");
    if (!(clip > 0) ||
        std::any_of(deviation.begin(), deviation.end(), [](auto x) { return x <= 0; }))
        throw Misfit("deviation and clip must be above 0");
    const double outputs = widthOf(spaces.action, byLargest, byLargest);
    layers = readLayers(message.layers(), width, outputs, "layer");
    if (message.spread_size() > maxLayers) throw Misfit("a spread has more than 64 layers");
    const double lastInputs = static_cast<double>(layers.back().weights.size()) / outputs;
    spread = readLayers(message.spread(), lastInputs, outputs, "spread layer");
    scale = readNumbers(message.scale(), outputs, "scale");
    offset = readNumbers(message.offset(), outputs, "offset");
}

PolicyFile::PolicyFile(const std::string& path)
{
    const std::string name = "the policy file " + path + " ";
    std::string body;
    try {
        body = readBody(path);
    } catch (const Misfit& misfit) {
        throw UsageError(name + misfit.what());
    }
    try {
        pb::PolicyFile message;
        if (!message.ParseFromString(body)) throw Misfit("it cannot be parsed");
        take(message);
    } catch (const std::runtime_error& error) { // A Misfit, or the UsageError of a Space.
        throw UsageError(name + "is damaged: " + error.what());
    }
}

void PolicyFile::take(const pb::PolicyFile& message)
{
    for (const pb::ExportedPolicy& policy : message.policies()) {
        for (const std::string& node : policy.nodes()) {
            if (!fixed_.emplace(node, policies_.size()).second)
                throw Misfit("a node has two policies");
        }
        policies_.emplace_back(policy);
    }
    std::size_t terms = 0;
    for (const pb::NodeRule& rule : message.rules()) {
        if (rule.patterns().empty() || (rule.has_policy() && rule.policy() >= policies_.size()))
            throw Misfit("a rule lacks its pattern or its policy");
        for (const pb::NodeRule::Pattern& pattern : rule.patterns()) {
            if (pattern.terms().empty()) throw Misfit("a pattern has no term");
            for (const auto* some : {&pattern.terms(), &pattern.left_out()}) {
                for (const std::string& term : *some) {
                    if (++terms > maxTerms || term.size() > maxTermBytes)
                        throw Misfit("the rules have more than 100,000 terms, or a long one");
                }
            }
        }
        rules_.push_back(rule);
    }
    ns3Gym_ = message.ns3_gym();
}

const DensePolicy* PolicyFile::policyOf(const std::string& node) const
{
    if (const auto found = fixed_.find(node); found != fixed_.end())
        return &policies_[found->second];
    const auto any = [&](const auto& terms) {
        return std::any_of(terms.begin(), terms.end(),
                           [&](const std::string& term) { return matches(term, node); });
    };
    const auto takes = [&](const pb::NodeRule::Pattern& pattern) {
        return any(pattern.terms()) && !any(pattern.left_out());
    };
    for (const pb::NodeRule& rule : rules_) {
        if (std::all_of(rule.patterns().begin(), rule.patterns().end(), takes))
            return rule.has_policy() ? &policies_[rule.policy()] : nullptr;
    }
    return nullptr;
}

} // namespace cosim
