// Controls: values that an action sets through a module's own code, where no parameter would act.
// A model that adds one needs only this header, and links nothing of ours.
#pragma once

#include <omnetpp.h>

#include <cmath>
#include <deque>
#include <functional>
#include <string>
#include <utility>
#include <vector>

namespace cosim::opp {

/// One control, for the modules of one C++ class. Its functions run in the module's context.
template <typename Module>
struct ControlOf {
    using Undo = std::function<void()>;

    std::string name;
    /// As in NED's @unit. Empty for none.
    std::string unit;
    std::function<double(Module&)> get;
    std::function<void(Module&, double)> set;
    std::string description = {};
    /// Choices outside these are refused, and a computed value is moved inside.
    double low = -INFINITY, high = INFINITY;
    bool isWhole = false;
    /// Whether a module of the class has it. This and the next are called before initialize().
    std::function<bool(Module&)> isOffered = {};
    /// The only values that it takes, or none for any. It throws if the control cannot act.
    std::function<std::vector<double>(Module&)> allowed = {};
    /// Gives the way back to the model's own behaviour, if that is more than `set` of the old
    /// value.
    std::function<Undo(Module&)> keep = {};
    /// For a limit that shows only during the run. Before each action, it gets the highest value
    /// that the user has written, and throws if that would have no effect.
    std::function<void(Module&, double)> checkHighest = {};
};

using Control = ControlOf<omnetpp::cModule>;

/// A signal that our code emits in a module whose NED file cannot declare it.
struct AddedSignal {
    std::string name;
    std::function<bool(omnetpp::cModule&)> isOffered;
};

/// All libraries of a process share these two lists.
[[gnu::visibility("default")]] inline std::deque<Control>& controls()
{
    static std::deque<Control> all;
    return all;
}

[[gnu::visibility("default")]] inline std::deque<AddedSignal>& addedSignals()
{
    static std::deque<AddedSignal> all;
    return all;
}

/// Call it at the start of the program, inside OMNeT++'s EXECUTE_ON_STARTUP.
template <typename Module>
void addControl(const ControlOf<Module>& given)
{
    using omnetpp::cModule;
    const auto cast = [](cModule& module) -> Module& { return dynamic_cast<Module&>(module); };
    Control control = {given.name,
                       given.unit,
                       [=](cModule& module) { return given.get(cast(module)); },
                       [=](cModule& module, double value) { given.set(cast(module), value); },
                       given.description,
                       given.low,
                       given.high,
                       given.isWhole};
    control.isOffered = [=](cModule& module) {
        auto* typed = dynamic_cast<Module*>(&module);
        return typed && (!given.isOffered || given.isOffered(*typed));
    };
    control.allowed = [=](cModule& module) {
        return given.allowed ? given.allowed(cast(module)) : std::vector<double>();
    };
    control.keep = [=](cModule& module) -> Control::Undo {
        Module& typed = cast(module);
        if (given.keep) return given.keep(typed);
        return [set = given.set, &typed, old = given.get(typed)] { set(typed, old); };
    };
    control.checkHighest = [=](cModule& module, double value) {
        if (given.checkHighest) given.checkHighest(cast(module), value);
    };
    controls().push_back(std::move(control));
}

/// The entries of `controls` or `addedSignals` that a component has.
template <typename Entry>
std::vector<const Entry*> offeredBy(const omnetpp::cComponent& component,
                                    const std::deque<Entry>& all)
{
    auto* module = dynamic_cast<omnetpp::cModule*>(const_cast<omnetpp::cComponent*>(&component));
    std::vector<const Entry*> found;
    for (const Entry& entry : all) {
        if (module && entry.isOffered(*module)) found.push_back(&entry);
    }
    return found;
}

inline std::vector<const Control*> controlsOf(const omnetpp::cComponent& component)
{
    return offeredBy(component, controls());
}

/// Reaches a protected member of a framework's class, which has no setter for it.
#define COSIM_MEMBER(Class, object, member)                                                        \
    ([](Class & target) -> auto& {                                                                 \
        struct Opened : Class {                                                                    \
            static auto pointer() { return &Opened::member; }                                      \
        };                                                                                         \
        return target.*Opened::pointer();                                                          \
    }(object))

} // namespace cosim::opp
