// The containers of ns3-gym's interface, which hold observations and actions.
#pragma once

#include "opengym-base.h"

namespace ns3 {

class OpenGymDataContainer : public Object {
public:
    COSIM_OPENGYM_TYPE(OpenGymDataContainer, Object, "ns3::OpenGymDataContainer")

    virtual void Print(std::ostream& out) const = 0;
    virtual cosim::opengym::Part ToPart() const = 0;
};

class OpenGymDiscreteContainer : public OpenGymDataContainer {
public:
    COSIM_OPENGYM_TYPE(OpenGymDiscreteContainer, OpenGymDataContainer,
                       "ns3::OpenGymDiscreteContainer")

    /// The argument is the size of its space, and has no effect.
    OpenGymDiscreteContainer(uint32_t = 0) {}

    bool SetValue(uint32_t value)
    {
        value_ = value;
        return true;
    }

    uint32_t GetValue() const { return value_; }
    void Print(std::ostream& out) const override { out << value_; }

    cosim::opengym::Part ToPart() const override
    {
        using namespace cosim::opengym;
        return makePart(Part::Form::Discrete, static_cast<int32_t>(value_));
    }

private:
    uint32_t value_ = 0;
};

template <typename T = float>
class OpenGymBoxContainer : public OpenGymDataContainer {
public:
    COSIM_OPENGYM_TYPE(OpenGymBoxContainer, OpenGymDataContainer,
                       "ns3::OpenGymBoxContainer<" + TypeNameGet<T>() + ">")

    /// The shape does not limit how many values it takes.
    OpenGymBoxContainer(std::vector<uint32_t> shape = {}) : shape_(std::move(shape)) {}

    bool AddValue(T value)
    {
        values_.push_back(value);
        return true;
    }

    bool SetData(std::vector<T> values)
    {
        values_ = std::move(values);
        return true;
    }

    /// 0 beyond the end.
    T GetValue(uint32_t place) const { return place < values_.size() ? values_[place] : T(); }
    std::vector<T> GetData() const { return values_; }
    std::vector<uint32_t> GetShape() const { return shape_; }

    void Print(std::ostream& out) const override
    {
        out << "[";
        for (std::size_t i = 0; i < values_.size(); ++i)
            out << (i ? ", " : "") << std::to_string(values_[i]);
        out << "]";
    }

    cosim::opengym::Part ToPart() const override
    {
        using namespace cosim::opengym;
        static const Part::Numbers numbers = numbersNamed(TypeNameGet<T>());
        Part box = makePart(Part::Form::Box);
        box.numbers = numbers;
        box.values.reserve(values_.size());
        for (const T value : values_) {
            if (numbers == Part::Numbers::Int32)
                box.values.push_back(static_cast<int32_t>(value));
            else if (numbers == Part::Numbers::UInt32)
                box.values.push_back(static_cast<uint32_t>(value));
            else
                box.values.push_back(static_cast<double>(value));
        }
        return box;
    }

private:
    std::vector<uint32_t> shape_;
    std::vector<T> values_;
};

class OpenGymTupleContainer : public cosim::opengym::TupleOf<OpenGymDataContainer> {
public:
    COSIM_OPENGYM_TYPE(OpenGymTupleContainer, OpenGymDataContainer, "ns3::OpenGymTupleContainer")
};

class OpenGymDictContainer : public cosim::opengym::DictOf<OpenGymDataContainer> {
public:
    COSIM_OPENGYM_TYPE(OpenGymDictContainer, OpenGymDataContainer, "ns3::OpenGymDictContainer")
};

} // namespace ns3

namespace cosim::opengym {

template <typename T>
::ns3::Ptr<::ns3::OpenGymDataContainer> boxOf(const Part& box)
{
    const auto container = ::ns3::CreateObject<::ns3::OpenGymBoxContainer<T>>();
    container->SetData(std::vector<T>(box.values.begin(), box.values.end()));
    return container;
}

/// Null for an action that has no form.
inline ::ns3::Ptr<::ns3::OpenGymDataContainer> containerOf(const Part& action)
{
    using namespace ::ns3;
    switch (action.form) {
    case Part::Form::Discrete: {
        const auto discrete = CreateObject<OpenGymDiscreteContainer>();
        discrete->SetValue(static_cast<uint32_t>(action.count));
        return discrete;
    }
    case Part::Form::Box:
        if (action.numbers == Part::Numbers::Int32) return boxOf<int32_t>(action);
        if (action.numbers == Part::Numbers::UInt32) return boxOf<uint32_t>(action);
        if (action.numbers == Part::Numbers::Float64) return boxOf<double>(action);
        return boxOf<float>(action);
    case Part::Form::Tuple: {
        const auto tuple = CreateObject<OpenGymTupleContainer>();
        for (const Part& inner : action.parts)
            tuple->Add(containerOf(inner));
        return tuple;
    }
    case Part::Form::Dict: {
        const auto dict = CreateObject<OpenGymDictContainer>();
        for (const Part& inner : action.parts)
            dict->Add(inner.key, containerOf(inner));
        return dict;
    }
    default:
        return {};
    }
}

} // namespace cosim::opengym
