// What the layer with ns3-gym's interface needs of the client. Models never name these types.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace cosim::opengym {

/// A space, or a value of one. As under ns3-gym, nothing here holds a value to its space.
struct Part {
    enum class Form { None, Discrete, Box, Tuple, Dict };
    enum class Numbers { Int32 = 1, UInt32, Float32, Float64 };

    Form form = Form::None;
    /// Its name within a Dict.
    std::string key;
    /// Of a Discrete: its size, or its value.
    std::int32_t count = 0;

    // Of a Box.
    Numbers numbers = Numbers::Float32;
    std::vector<std::uint32_t> shape;
    /// Each is one that `numbers` can hold.
    std::vector<double> values;
    /// One bound for all elements, or one for each.
    std::vector<float> low, high;

    /// Of a Tuple or a Dict.
    std::vector<Part> parts;
};

/// What a model tells in one step.
struct Situation {
    Part observation;
    float reward = 0;
    /// The game is over, or else the simulation has ended.
    bool last = false, gameOver = false;
    std::string text;
    /// In simulated seconds.
    double time = 0;
};

/// Where the actions of one OpenGymInterface come from: the master that has launched the model,
/// the file in COSIM_POLICY, or whoever listens at this TCP port. Errors are std::runtime_errors.
class Port {
public:
    explicit Port(std::uint32_t number);
    ~Port();

    /// False if the model is to quit. `run` is ns-3's run number.
    bool open(const Part& observations, const Part& actions, std::uint32_t run);
    /// Empty if the model is to quit.
    std::optional<Part> step(const Situation& situation);

private:
    struct State;
    std::unique_ptr<State> state_;
};

} // namespace cosim::opengym
