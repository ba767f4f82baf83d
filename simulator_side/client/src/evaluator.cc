#include "evaluator.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "numbers.h"

namespace cosim {

namespace {

using Kind = Space::Layout::Kind;

// Observations may be infinite, and their weighted sums must not be.
constexpr double largestInput = 1e100;

long double boundAt(const Space::Layout& space, const std::string& bound, std::size_t at)
{
    return load(space.dtype, &bound[at % bound.size()]);
}

std::string describe(const Space::Layout& space)
{
    if (space.kind == Kind::Keyed) return "a Dict of " + show(space.keys);
    if (space.kind == Kind::Tuple) return "a Tuple of " + std::to_string(space.parts.size());
    static const char* const names[] = {"Box", "Discrete", "MultiDiscrete", "MultiBinary"};
    return std::string("a ") + names[static_cast<int>(space.kind)] + " of " + nameOf(space.dtype) +
           " and shape " + show(space.shape);
}

double activate(pb::Activation activation, double x)
{
    switch (activation) {
    case pb::ACTIVATION_TANH:
        return std::tanh(x);
    case pb::ACTIVATION_RELU:
        return std::max(x, 0.0);
    case pb::ACTIVATION_LEAKY_RELU:
        return std::max(x, 0.01 * x);
    case pb::ACTIVATION_ELU:
        return x > 0 ? x : std::expm1(x);
    case pb::ACTIVATION_SIGMOID:
        return 1 / (1 + std::exp(-x));
    case pb::ACTIVATION_SILU:
        return x / (1 + std::exp(-x));
    default:
        return x;
    }
}

/// Replaces `values` by the layer's sums. `room` is for the work.
void addUp(const DensePolicy::Dense& layer, std::vector<double>& values, std::vector<double>& room)
{
    room = layer.bias;
    const double* weight = layer.weights.data();
    for (const double input : values) {
        for (double& sum : room)
            sum += input * *weight++;
    }
    values.swap(room);
}

void activate(const DensePolicy::Dense& layer, std::vector<double>& sums)
{
    for (double& sum : sums)
        sum = activate(layer.activation, sum);
}

// policy.proto defines the noise.
constexpr std::uint64_t golden = 0x9e3779b97f4a7c15;
constexpr double pi = 3.14159265358979323846;

std::uint64_t mix(std::uint64_t x)
{
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

std::uint64_t keyOf(const Occasion& occasion)
{
    std::uint64_t key = 0, parts[] = {occasion.seed, crc32(occasion.node), occasion.decision, 0};
    std::memcpy(&parts[3], &occasion.time, sizeof occasion.time);
    for (const std::uint64_t part : parts)
        key = mix(key + part + golden);
    return key;
}

double uniform(std::uint64_t key, std::uint64_t place)
{
    return std::ldexp(static_cast<double>(mix(key + place * golden) >> 12) + 0.5, -52);
}

/// The element's value that is nearest to `number`, as far as its bounds and dtype allow.
long double nearest(const Space::Layout& space, std::size_t at, long double number)
{
    number = std::clamp(number, boundAt(space, space.low, at), boundAt(space, space.high, at));
    if (!isFloat(space.dtype)) return std::nearbyint(number);
    if (space.dtype == DType::Float64) return number;
    const long double most =
        space.dtype == DType::Float16 ? 65504 : std::numeric_limits<float>::max();
    return std::clamp(number, -most, most);
}

} // namespace

Evaluator::Evaluator(const DensePolicy& policy, const Spaces& declared) : policy_(policy)
{
    locate(policy.spaces.observation, declared.observation, 0, "observation", observed_);
    locate(policy.spaces.action, declared.action, 0, "action", acted_);
}

void Evaluator::locate(const Space& own, const Space& declared, std::size_t at,
                       const std::string& path, std::vector<Part>& parts)
{
    const Space::Layout &a = own.layout(), &b = declared.layout();
    const auto differ = [&](const std::string& inFile, const std::string& inModel) {
        return Misfit(path + " is " + inFile + " in the file, and " + inModel + " in the model");
    };
    if (a.kind != b.kind || a.dtype != b.dtype || a.shape != b.shape ||
        a.parts.size() != b.parts.size() ||
        !std::is_permutation(a.keys.begin(), a.keys.end(), b.keys.begin(), b.keys.end()))
        throw differ(describe(a), describe(b));
    if (a.parts.empty()) {
        for (std::size_t i = 0; i < a.size; i += sizeOf(a.dtype)) {
            const auto range = [&](const Space::Layout& s) {
                return std::pair(boundAt(s, s.low, i), boundAt(s, s.high, i));
            };
            const auto text = [&](const Space::Layout& s) {
                return "from " + show(range(s).first) + " to " + show(range(s).second);
            };
            if (range(a) != range(b)) throw differ(text(a), text(b));
        }
        parts.push_back({&b, at});
    }
    for (std::size_t i = 0; i < a.parts.size(); ++i) {
        const bool keyed = a.kind == Kind::Keyed;
        std::size_t place = 0, start = at;
        while (keyed ? b.keys[place] != a.keys[i] : place < i)
            start += b.parts[place++].layout().size;
        const std::string index = keyed ? "'" + a.keys[i] + "'" : std::to_string(i);
        locate(a.parts[i], b.parts[place], start, path + "[" + index + "]", parts);
    }
}

bool Evaluator::act(const char* observation, const std::string& mask, const Occasion& occasion,
                    char* action)
{
    readInputs(observation);
    runLayers(occasion);
    return writeAction(mask, action);
}

void Evaluator::readInputs(const char* observation)
{
    values_.clear();
    for (const auto& [space, start] : observed_) {
        const std::size_t step = sizeOf(space->dtype);
        for (std::size_t i = 0; i * step < space->size; ++i) {
            const long double number = load(space->dtype, observation + start + i * step);
            if (std::isnan(number)) throw Misfit("the observation holds NaN");
            if (space->choices.empty()) {
                const auto input = static_cast<double>(number);
                values_.push_back(std::clamp(input, -largestInput, largestInput));
                continue;
            }
            const long double choice = number - space->starts[i];
            const std::size_t first = values_.size();
            values_.resize(first + static_cast<std::size_t>(space->choices[i]));
            if (choice >= 0 && choice < space->choices[i])
                values_[first + static_cast<std::size_t>(choice)] = 1;
        }
    }
    for (std::size_t i = 0; i < policy_.mean.size(); ++i) {
        const double scaled = (values_[i] - policy_.mean[i]) / policy_.deviation[i];
        values_[i] = std::clamp(scaled, -policy_.clip, policy_.clip);
    }
}

void Evaluator::addNoise(const Occasion& occasion)
{
    for (const DensePolicy::Dense& layer : policy_.spread) {
        addUp(layer, spread_, next_);
        activate(layer, spread_);
    }
    const std::uint64_t key = keyOf(occasion);
    std::size_t k = 0;
    for (const Part& part : acted_) {
        const Space::Layout& space = *part.space;
        const bool competes = policy_.byLargest && space.kind != Kind::Box;
        std::size_t end = k;
        for (std::size_t i = 0; i * sizeOf(space.dtype) < space.size; ++i) {
            const auto choices = space.choices.empty() ? 2 : space.choices[i];
            end += competes ? static_cast<std::size_t>(choices) : 1;
        }
        for (; k < end; ++k) {
            const double size = -std::log(uniform(key, 2 * k + 1));
            const double noise =
                competes ? -std::log(size)
                         : std::sqrt(2 * size) * std::cos(2 * pi * uniform(key, 2 * k + 2));
            values_[k] += std::exp(spread_[k]) * noise;
        }
    }
}

void Evaluator::runLayers(const Occasion& occasion)
{
    for (const DensePolicy::Dense& layer : policy_.layers) {
        const bool draws = &layer == &policy_.layers.back() && !policy_.spread.empty();
        if (draws) spread_ = values_;
        addUp(layer, values_, next_);
        if (draws) addNoise(occasion);
        activate(layer, values_);
    }
    for (std::size_t i = 0; i < values_.size(); ++i) {
        values_[i] = policy_.offset[i] + policy_.scale[i] * values_[i];
        if (!std::isfinite(values_[i])) throw Misfit("the layers give NaN or infinity");
    }
}

bool Evaluator::writeAction(const std::string& mask, char* action) const
{
    const double* outputs = values_.data();
    // Only an action of one part can have a mask.
    std::size_t masked = 0;
    const auto allows = [&](std::size_t choice) { return mask.empty() || mask[masked + choice]; };
    for (const auto& [space, start] : acted_) {
        std::string bytes;
        const std::size_t step = sizeOf(space->dtype);
        for (std::size_t i = 0; i * step < space->size; ++i) {
            const bool listed = !space->choices.empty();
            const std::size_t count = listed ? static_cast<std::size_t>(space->choices[i]) : 2;
            const long double first = listed ? space->starts[i] : 0;
            long double number;
            if (space->kind == Kind::Box || !policy_.byLargest) {
                number = nearest(*space, i * step, *outputs++);
                if (listed && !allows(static_cast<std::size_t>(number - first))) return false;
            } else {
                std::size_t best = count;
                for (std::size_t k = 0; k < count; ++k) {
                    if (allows(k) && (best == count || outputs[k] > outputs[best])) best = k;
                }
                number = first + best;
                outputs += count;
            }
            masked += count;
            if (!store(space->dtype, number, bytes))
                throw Misfit("the layers give " + show(number) + ", which the action cannot hold");
        }
        std::memcpy(action + start, bytes.data(), bytes.size());
    }
    return true;
}

} // namespace cosim
