// Observations, actions and all else that has a shape.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "cosimbridge/errors.h"

namespace cosim {

/// The types of elements, named as in NumPy.
enum class DType {
    Float32 = 1,
    Float64,
    Int8,
    Int16,
    Int32,
    Int64,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
    Bool,
    Float16,
};

using Shape = std::vector<std::size_t>;

/// A number, an array, a text, a list or a dict. It converts to its space's dtype when it is sent.
///
///     3    {0.5, 2}    std::vector<float>(6)    Dict{{"load", 0.5}, {"at", {10, 20}}}
///
/// Reading it as something that it is not throws UsageError.
class Value {
    template <typename T>
    static constexpr bool isNumber = std::is_arithmetic_v<T> || std::is_enum_v<T>;

public:
    enum class Kind { None, Numbers, Text, List, Dict };

    Value() = default;

    template <typename T, typename = std::enable_if_t<isNumber<T>>>
    Value(T number) : kind_(Kind::Numbers), dtype_(dtypeOf<T>())
    {
        append(number);
    }

    Value(std::string text) : kind_(Kind::Text), bytes_(std::move(text)) {}
    Value(const char* text) : Value(text ? Value(std::string(text)) : Value()) {}
    Value(std::initializer_list<Value> items) : kind_(Kind::List), items_(items) {}

    template <typename T>
    Value(const std::vector<T>& items) : Value(range<T>(items, items.size()))
    {
    }

    template <typename T, std::size_t N>
    Value(const std::array<T, N>& items) : Value(range<T>(items, N))
    {
    }

    // A reference to a whole array, so that a braced list never picks this one.
    template <typename A, typename T = std::remove_cv_t<std::remove_extent_t<A>>,
              typename = std::enable_if_t<std::is_array_v<A> && !std::is_same_v<T, char>>>
    Value(const A& items) : Value(range<T>(items, std::extent_v<A>))
    {
    }

    template <typename T>
    Value(const std::map<std::string, T>& entries) : kind_(Kind::Dict)
    {
        for (const auto& entry : entries) {
            keys_.push_back(entry.first);
            items_.emplace_back(entry.second);
        }
    }

    /// Copies elements of `dtype` that lie in row-major order at `data`.
    static Value array(DType dtype, Shape shape, const void* data);
    /// Keys come out sorted, and all numbers as doubles.
    static Value fromJson(const std::string& text);

    Kind kind() const { return kind_; }
    bool isNone() const { return kind_ == Kind::None; }

    /// These take a number, or an array of just one.
    std::int64_t asInt() const;
    double asDouble() const;
    bool asBool() const { return asDouble() != 0; }
    const std::string& asString() const;

    /// All elements, in row-major order.
    template <typename T = double>
    std::vector<T> asVector() const
    {
        const std::vector<long double> all = elements(dtypeOf<T>());
        std::vector<T> result;
        result.reserve(all.size());
        for (long double element : all)
            result.push_back(static_cast<T>(element));
        return result;
    }

    /// The length of a list or a dict, or of an array's first dimension.
    std::size_t size() const;
    Value operator[](std::size_t index) const;
    Value operator[](const std::string& key) const;
    bool has(const std::string& key) const;
    const std::vector<std::string>& keys() const { return keys_; }

    /// For people, and cut short if it is long.
    std::string str() const;

private:
    friend struct ValueParts;

    template <typename T>
    static constexpr DType dtypeOf()
    {
        if constexpr (std::is_enum_v<T>) {
            return DType::Int64;
        } else if constexpr (std::is_same_v<T, bool>) {
            return DType::Bool;
        } else if constexpr (std::is_floating_point_v<T>) {
            return sizeof(T) == 4 ? DType::Float32 : DType::Float64;
        } else {
            static_assert(std::is_integral_v<T> && sizeof(T) <= 8, "expected a type of numbers");
            const int wider = (sizeof(T) > 1) + (sizeof(T) > 2) + (sizeof(T) > 4);
            const DType narrowest = std::is_signed_v<T> ? DType::Int8 : DType::UInt8;
            return static_cast<DType>(static_cast<int>(narrowest) + wider);
        }
    }

    template <typename T>
    void append(T number)
    {
        if constexpr (std::is_enum_v<T>) {
            append(static_cast<std::int64_t>(number));
        } else if constexpr (std::is_same_v<T, long double>) {
            append(static_cast<double>(number));
        } else {
            bytes_.append(reinterpret_cast<const char*>(&number), sizeof number);
        }
    }

    template <typename T, typename Range>
    static Value range(const Range& items, std::size_t count)
    {
        Value result;
        if constexpr (isNumber<T>) {
            result.kind_ = Kind::Numbers;
            result.dtype_ = dtypeOf<T>();
            result.shape_ = {count};
            result.bytes_.reserve(count * sizeof(T));
            for (T item : items)
                result.append(item);
        } else {
            result.kind_ = Kind::List;
            for (const auto& item : items)
                result.items_.emplace_back(item);
        }
        return result;
    }

    /// Throws unless `dtype` can hold them all.
    std::vector<long double> elements(DType dtype) const;

    Kind kind_ = Kind::None;
    DType dtype_ = DType::Float64;
    Shape shape_;
    std::string bytes_;
    std::vector<std::string> keys_;
    std::vector<Value> items_;
};

using Dict = std::map<std::string, Value>;

/// Numbers, texts and arrays, which agents find under info["simulator"].
using Info = Dict;

/// Empty means: use your own rule.
using Action = std::optional<Value>;

} // namespace cosim
