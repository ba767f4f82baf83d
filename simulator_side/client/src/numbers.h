// Elements of any dtype, and the inside of a Value.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "cosimbridge/value.h"

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "cosimbridge needs a little-endian machine"
#endif

namespace cosim {

/// Something that the model gave does not fit. Callers decide which public error that is.
struct Misfit : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// The master's limits, checked here too so that no wrong shape allocates without end.
constexpr std::size_t maxValueBytes = 16u << 20;
constexpr std::size_t maxMessageBytes = 64u << 20;

std::size_t sizeOf(DType dtype);
const char* nameOf(DType dtype);
bool isFloat(DType dtype);
/// The least or the greatest element. For floats these are the infinities.
long double limitOf(DType dtype, bool greatest);

long double load(DType dtype, const char* data);
/// Rounding to a shorter float is fine. Losing a fraction, or overflowing, appends nothing.
bool store(DType dtype, long double number, std::string& out);

/// It saturates, so that a huge shape cannot pass for a small one.
std::size_t countOf(const Shape& shape);
std::string show(long double number);
std::string show(const Shape& shape);
std::string show(const std::vector<std::string>& words);

struct ValueParts {
    static DType dtype(const Value& value) { return value.dtype_; }
    static const Shape& shape(const Value& value) { return value.shape_; }
    static const std::string& bytes(const Value& value) { return value.bytes_; }
    static const std::vector<Value>& items(const Value& value) { return value.items_; }
    static Value dict(std::vector<std::string> keys, std::vector<Value> items);

    /// The shape of numbers, or of evenly nested lists of them. Empty for anything else.
    static std::optional<Shape> arrayShape(const Value& value);
    /// Appends a value that has an `arrayShape`. A Misfit's text goes on from the value's name.
    static void write(const Value& value, DType dtype, std::string& out);
};

} // namespace cosim
