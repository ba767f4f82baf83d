#include "numbers.h"

#include <cmath>
#include <cstring>
#include <limits>
#include <locale>
#include <sstream>

namespace cosim {

namespace {

/// Calls `visit` with a zero of the dtype's C++ type. Float16 has none, and stands as its bits.
template <typename Visit>
auto withType(DType dtype, Visit visit)
{
    switch (dtype) {
    case DType::Float32:
        return visit(float());
    case DType::Float64:
        return visit(double());
    case DType::Int8:
        return visit(std::int8_t());
    case DType::Int16:
        return visit(std::int16_t());
    case DType::Int32:
        return visit(std::int32_t());
    case DType::Int64:
        return visit(std::int64_t());
    case DType::UInt8:
    case DType::Bool:
        return visit(std::uint8_t());
    case DType::UInt16:
    case DType::Float16:
        return visit(std::uint16_t());
    case DType::UInt32:
        return visit(std::uint32_t());
    case DType::UInt64:
        return visit(std::uint64_t());
    }
    throw UsageError("the dtype " + std::to_string(static_cast<int>(dtype)) + " is unknown");
}

// IEEE 754 binary16: a sign, 5 bits of exponent and 10 of fraction.
constexpr unsigned halfSign = 0x8000, halfInfinity = 0x7c00, halfNan = 0x7e00, halfOne = 0x400;

long double fromHalf(unsigned bits)
{
    const unsigned size = bits & ~halfSign, exponent = size / halfOne, fraction = size % halfOne;
    long double number = size == halfInfinity ? INFINITY : NAN;
    if (size < halfInfinity) {
        number = exponent ? std::ldexp(halfOne + fraction, static_cast<int>(exponent) - 25)
                          : std::ldexp(fraction, -24);
    }
    return bits & halfSign ? -number : number;
}

unsigned toHalf(long double number)
{
    if (std::isnan(number)) return halfNan;
    const unsigned sign = std::signbit(number) ? halfSign : 0;
    const long double size = std::fabs(number);
    if (size >= 65520) return sign | halfInfinity;
    const int exponent = size < 0x1p-14L ? -14 : std::ilogb(size);
    // A fraction that rounds up to 2 carries into the exponent by itself.
    const auto scaled = static_cast<unsigned>(std::nearbyint(std::ldexp(size, 10 - exponent)));
    return sign | (static_cast<unsigned>(exponent + 14) * halfOne + scaled);
}

} // namespace

std::size_t sizeOf(DType dtype)
{
    return withType(dtype, [](auto zero) { return sizeof zero; });
}

const char* nameOf(DType dtype)
{
    static const char* const names[] = {"float32", "float64", "int8",  "int16",
                                        "int32",   "int64",   "uint8", "uint16",
                                        "uint32",  "uint64",  "bool",  "float16"};
    return names[static_cast<int>(dtype) - 1];
}

bool isFloat(DType dtype)
{
    return dtype == DType::Float16 || dtype == DType::Float32 || dtype == DType::Float64;
}

long double limitOf(DType dtype, bool greatest)
{
    if (isFloat(dtype)) return greatest ? INFINITY : -INFINITY;
    if (dtype == DType::Bool) return greatest;
    return withType(dtype, [&](auto zero) -> long double {
        using Limits = std::numeric_limits<decltype(zero)>;
        return greatest ? Limits::max() : Limits::lowest();
    });
}

long double load(DType dtype, const char* data)
{
    const long double number = withType(dtype, [&](auto element) -> long double {
        std::memcpy(&element, data, sizeof element);
        return element;
    });
    return dtype == DType::Float16 ? fromHalf(static_cast<unsigned>(number)) : number;
}

bool store(DType dtype, long double number, std::string& out)
{
    if (dtype == DType::Float16) {
        const unsigned bits = toHalf(number);
        if (std::isfinite(number) && (bits & ~halfSign) == halfInfinity) return false;
        number = bits;
    } else if (dtype == DType::Float32) {
        const long double roundsToInfinity = 0x1.ffffffp127L;
        if (std::isfinite(number) && std::fabs(number) >= roundsToInfinity) return false;
    } else if (dtype != DType::Float64) {
        const bool within = number >= limitOf(dtype, false) && number <= limitOf(dtype, true);
        if (!within || number != std::floor(number)) return false;
    }
    withType(dtype, [&](auto zero) {
        const auto element = static_cast<decltype(zero)>(number);
        out.append(reinterpret_cast<const char*>(&element), sizeof element);
    });
    return true;
}

std::size_t countOf(const Shape& shape)
{
    const std::size_t most = std::numeric_limits<std::size_t>::max() / 16;
    std::size_t count = 1;
    for (std::size_t length : shape)
        count = length && count > most / length ? most : count * length;
    return count;
}

std::string show(long double number)
{
    std::ostringstream text;
    text.imbue(std::locale::classic());
    text.precision(number == std::floor(number) && std::fabs(number) < 2e19L ? 20 : 9);
    text << number;
    return text.str();
}

std::string show(const Shape& shape)
{
    std::string text;
    for (std::size_t length : shape)
        text += (text.empty() ? "" : ", ") + std::to_string(length);
    return "(" + text + (shape.size() == 1 ? ",)" : ")");
}

std::string show(const std::vector<std::string>& words)
{
    std::string text;
    for (std::size_t i = 0; i < words.size() && i <= 12; ++i)
        text += (i ? ", " : "") + (i < 12 ? words[i] : "...");
    return "[" + text + "]";
}

} // namespace cosim
