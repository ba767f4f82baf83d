// What the classes of ns3-gym's interface share.
#pragma once

#include <ns3/log.h>
#include <ns3/nstime.h>
#include <ns3/object.h>
#include <ns3/rng-seed-manager.h>
#include <ns3/simulator.h>
#include <ns3/type-name.h>

// Models count on these, since the headers of protobuf and ZeroMQ brought them in under ns3-gym.
#include <algorithm>
#include <array>
#include <cassert>
#include <chrono>
#include <cmath>
#include <cstring>
#include <functional>
#include <iostream>
#include <limits>
#include <map>
#include <mutex>
#include <set>
#include <sstream>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "opengym-port.h"

namespace cosim::opengym {

/// Nothing is logged to them, but ns-3 stops a model that enables a component which it lacks.
inline ::ns3::LogComponent logComponents[] = {{"OpenGymInterface", __FILE__},
                                              {"OpenGymEnv", __FILE__},
                                              {"OpenGymSpace", __FILE__},
                                              {"OpenGymDataContainer", __FILE__}};

template <typename Parent>
::ns3::TypeId registerType(const std::string& name)
{
    return ::ns3::TypeId(name.c_str()).SetParent<Parent>().SetGroupName("OpenGym");
}

/// How the type that `TypeNameGet` calls by this name travels. One that it lacks goes as float.
inline Part::Numbers numbersNamed(const std::string& name)
{
    for (const std::string bits : {"8", "16", "32", "64"}) {
        if (name == "int" + bits + "_t") return Part::Numbers::Int32;
        if (name == "uint" + bits + "_t") return Part::Numbers::UInt32;
    }
    return name == "double" ? Part::Numbers::Float64 : Part::Numbers::Float32;
}

inline Part makePart(Part::Form form, std::int32_t count = 0)
{
    Part part;
    part.form = form;
    part.count = count;
    return part;
}

/// Of a space or a container. A null pointer has no form.
template <typename T>
Part partOf(const ::ns3::Ptr<T>& item)
{
    return item ? item->ToPart() : Part();
}

/// The Tuple among spaces, or among containers.
template <typename Item>
class TupleOf : public Item {
public:
    bool Add(::ns3::Ptr<Item> item)
    {
        items_.push_back(item);
        return true;
    }

    /// Null beyond the end.
    ::ns3::Ptr<Item> Get(std::uint32_t place) const
    {
        return place < items_.size() ? items_[place] : ::ns3::Ptr<Item>();
    }

    void Print(std::ostream& out) const override
    {
        out << "Tuple(";
        for (const auto& item : items_)
            out << (&item == items_.data() ? "" : ", ") << item;
        out << ")";
    }

    Part ToPart() const override
    {
        Part tuple = makePart(Part::Form::Tuple);
        for (const auto& item : items_)
            tuple.parts.push_back(partOf(item));
        return tuple;
    }

private:
    std::vector<::ns3::Ptr<Item>> items_;
};

/// The Dict among spaces, or among containers. Its keys are sorted.
template <typename Item>
class DictOf : public Item {
public:
    /// A key keeps the first item that it was given.
    bool Add(std::string key, ::ns3::Ptr<Item> item)
    {
        items_.emplace(std::move(key), item);
        return true;
    }

    /// Null for a key that it lacks.
    ::ns3::Ptr<Item> Get(const std::string& key) const
    {
        const auto found = items_.find(key);
        return found == items_.end() ? ::ns3::Ptr<Item>() : found->second;
    }

    void Print(std::ostream& out) const override
    {
        out << "Dict(";
        for (const auto& [key, item] : items_)
            out << (key == items_.begin()->first ? "" : ", ") << key << "=" << item;
        out << ")";
    }

    Part ToPart() const override
    {
        Part dict = makePart(Part::Form::Dict);
        for (const auto& [key, item] : items_)
            dict.parts.emplace_back(partOf(item)).key = key;
        return dict;
    }

private:
    std::map<std::string, ::ns3::Ptr<Item>> items_;
};

} // namespace cosim::opengym

/// Gives a class its TypeId, and lets a pointer to it be printed.
#define COSIM_OPENGYM_TYPE(Class, Parent, name)                                                    \
    static TypeId GetTypeId()                                                                      \
    {                                                                                              \
        static const TypeId type = cosim::opengym::registerType<Parent>(name);                     \
        return type;                                                                               \
    }                                                                                              \
    friend std::ostream& operator<<(std::ostream& out, const Ptr<Class> item)                      \
    {                                                                                              \
        if (item) item->Print(out);                                                                \
        return out;                                                                                \
    }
