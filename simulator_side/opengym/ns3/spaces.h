// The spaces of ns3-gym's interface.
#pragma once

#include "opengym-base.h"

namespace ns3 {

class OpenGymSpace : public Object {
public:
    COSIM_OPENGYM_TYPE(OpenGymSpace, Object, "OpenGymSpace")

    virtual void Print(std::ostream& out) const = 0;
    virtual cosim::opengym::Part ToPart() const = 0;
};

class OpenGymDiscreteSpace : public OpenGymSpace {
public:
    COSIM_OPENGYM_TYPE(OpenGymDiscreteSpace, OpenGymSpace, "OpenGymDiscreteSpace")

    OpenGymDiscreteSpace(int size = 0) : size_(size) {}

    int GetN() const { return size_; }
    void Print(std::ostream& out) const override { out << "Discrete(" << size_ << ")"; }

    cosim::opengym::Part ToPart() const override
    {
        return cosim::opengym::makePart(cosim::opengym::Part::Form::Discrete, size_);
    }

private:
    int size_;
};

class OpenGymBoxSpace : public OpenGymSpace {
public:
    COSIM_OPENGYM_TYPE(OpenGymBoxSpace, OpenGymSpace, "OpenGymBoxSpace")

    OpenGymBoxSpace() : OpenGymBoxSpace(0, 0, {}, "float") {}

    /// `type` is as from `TypeNameGet<T>()`.
    OpenGymBoxSpace(float low, float high, std::vector<uint32_t> shape, std::string type)
        : OpenGymBoxSpace(std::vector{low}, std::vector{high}, std::move(shape), std::move(type))
    {
    }

    OpenGymBoxSpace(std::vector<float> low, std::vector<float> high, std::vector<uint32_t> shape,
                    std::string type)
        : box_(cosim::opengym::makePart(cosim::opengym::Part::Form::Box)), type_(std::move(type))
    {
        box_.low = std::move(low);
        box_.high = std::move(high);
        box_.shape = std::move(shape);
        box_.numbers = cosim::opengym::numbersNamed(type_);
    }

    /// These two are 0 if each element has a bound of its own.
    float GetLow() const { return box_.low.size() == 1 ? box_.low[0] : 0; }
    float GetHigh() const { return box_.high.size() == 1 ? box_.high[0] : 0; }
    std::vector<uint32_t> GetShape() const { return box_.shape; }
    cosim::opengym::Part ToPart() const override { return box_; }

    void Print(std::ostream& out) const override
    {
        out << "Box(" << GetLow() << ", " << GetHigh() << ", (";
        for (uint32_t length : box_.shape)
            out << length << ",";
        out << "), " << type_ << ")";
    }

private:
    cosim::opengym::Part box_;
    std::string type_;
};

class OpenGymTupleSpace : public cosim::opengym::TupleOf<OpenGymSpace> {
public:
    COSIM_OPENGYM_TYPE(OpenGymTupleSpace, OpenGymSpace, "OpenGymTupleSpace")
};

class OpenGymDictSpace : public cosim::opengym::DictOf<OpenGymSpace> {
public:
    COSIM_OPENGYM_TYPE(OpenGymDictSpace, OpenGymSpace, "OpenGymDictSpace")
};

} // namespace ns3
