// The inside of a Space, and its values to and from raw bytes.
#pragma once

#include <string>
#include <vector>

#include "cosimbridge/space.h"

namespace cosim {

struct Space::Layout {
    enum class Kind { Box, Discrete, MultiDiscrete, MultiBinary, Keyed, Tuple }; // Keyed is a Dict.

    Kind kind = Kind::Box;
    /// The length of every value, in bytes.
    std::size_t size = 0;

    // All but Dict and Tuple are arrays. A bound holds one element for all, or one for each.
    DType dtype = DType::Int64;
    Shape shape;
    std::string low, high;
    std::vector<std::int64_t> choices, starts;

    std::vector<std::string> keys;
    std::vector<Space> parts;
};

bool sameSpace(const Space& a, const Space& b);

/// Checks shape and type, and with `bounded` also NaN and bounds. A Misfit's text goes on from
/// the value's name.
void encode(const Space& space, const Value& value, std::string& out, bool bounded = false);
/// Reads the space's `size` bytes.
Value decode(const Space& space, const char* data);
std::string encodeMask(const Space& space, const Value& mask);

} // namespace cosim
