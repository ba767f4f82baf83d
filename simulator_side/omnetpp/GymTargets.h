// How an action reaches a parameter or a control. Only GymNodes.cc includes this.
#pragma once

#include <omnetpp.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "cosimbridge/omnetpp/GymParameters.h"

namespace cosim::opp {

/// A value that the user has written must fit as it is. One from a range or a formula need not.
enum class Fit { Exact, Nearest };

/// The parameter or control of one module that an action sets.
class ActionTarget {
public:
    explicit ActionTarget(ParameterRef parameter) : parameter_(std::move(parameter)) {}
    ActionTarget(const ActionTarget&) = delete;
    virtual ~ActionTarget() = default;

    /// Throws if the value does not fit.
    virtual void check(const omnetpp::cValue& value, Fit fit) const = 0;
    virtual void set(const omnetpp::cValue& value, Fit fit) = 0;
    /// Goes back to what the model was set up with.
    virtual void restore() = 0;

    /// These two are in the target's own unit.
    double number() const { return parameter_.value().doubleValueRaw(); }
    void setNumber(double number) { set({number, parameter_.unit()}, Fit::Nearest); }

    const ParameterRef& parameter() const { return parameter_; }
    const std::string& path() const { return parameter_.path; }
    const ParameterUse& use() const { return *use_; }

protected:
    static bool isClose(double a, double b) { return std::abs(a - b) <= 1e-9 * std::abs(a); }

    static double whole(double number, Fit fit)
    {
        if (fit == Fit::Exact && !isClose(number, std::round(number)))
            throw SettingError("it is not a whole number");
        return std::round(number);
    }

    [[noreturn]] void refuseSecondAction() const
    {
        throw SettingError(path() + " is already set by another action or another node");
    }

    ParameterRef parameter_;
    std::shared_ptr<ParameterUse> use_ = std::make_shared<ParameterUse>();
};

/// Puts actions into a parameter.
class ParameterSetter final : public ActionTarget {
public:
    /// Refuses a parameter that the model will not read again.
    explicit ParameterSetter(const ParameterRef& parameter) : ActionTarget(parameter)
    {
        using namespace omnetpp;
        cPar& target = parameter_.get();
        if (!target.isVolatile() && !target.isMutable() &&
            getSimulation()->getParameterMutabilityCheck())
            throw SettingError(describeReadOnce(target));
        if (!watch<internal::cDoubleParImpl>(target) && !watch<internal::cIntParImpl>(target) &&
            !watch<internal::cBoolParImpl>(target) && !watch<internal::cStringParImpl>(target))
            throw SettingError(path() + " is not a number, a bool or a string");
        if (target.isExpression()) {
            ownExpression_.reset(target.getExpression()->dup());
            ownContext_ = target.getEvaluationContext();
        } else {
            ownValue_ = ParameterUse::peek(target);
        }
    }

    void check(const omnetpp::cValue& value, Fit fit) const override
    {
        if (isExpression(value))
            expressionOf(value);
        else
            fitted(value, fit);
    }

    void set(const omnetpp::cValue& value, Fit fit) override
    {
        omnetpp::cPar& target = parameter_.get();
        // Before the change, since handleParameterChange reads the new value at once.
        use_->set += 1;
        use_->unread = changed_ = true;
        if (!isExpression(value))
            target.setValue(fitted(value, fit));
        else if (target.isVolatile())
            target.setExpression(expressionOf(value).release());
        else
            target.setValue(fitted(expressionOf(value)->evaluate(ownerOf(target)), fit));
    }

    void restore() override
    {
        if (!std::exchange(changed_, false)) return;
        if (ownExpression_)
            parameter_.get().setExpression(ownExpression_->dup(), ownContext_);
        else
            parameter_.get().setValue(ownValue_);
    }

private:
    static omnetpp::cComponent* ownerOf(const omnetpp::cPar& parameter)
    {
        return static_cast<omnetpp::cComponent*>(parameter.getOwner());
    }

    static std::string describeReadOnce(const omnetpp::cPar& target)
    {
        const omnetpp::cComponent& owner = *ownerOf(target);
        std::set<std::string> names;
        for (int i = 0; i < owner.getNumParams(); ++i) {
            if (owner.par(i).isVolatile() || owner.par(i).isMutable())
                names.insert(owner.par(i).getName());
        }
        return target.getFullPath() + " is neither volatile nor @mutable, so the model probably " +
               "reads it only once, and an action would do nothing. These parameters of that " +
               "module can be set: " + listed(names) + ". If you know that the model reads it " +
               "again, set parameter-mutability-check = false" +
               describeControlsNear(*ownerOf(target));
    }

    template <typename Storage>
    bool watch(omnetpp::cPar& target)
    {
        if (dynamic_cast<WatchedParameter<Storage>*>(target.impl())) refuseSecondAction();
        const auto* storage = dynamic_cast<Storage*>(target.impl());
        if (storage) target.setImpl(new WatchedParameter<Storage>(*storage, use_));
        return storage;
    }

    /// As "exponential(10ms)" is, for a parameter that is not a string.
    bool isExpression(const omnetpp::cValue& value) const
    {
        return value.getType() == omnetpp::cValue::STRING &&
               parameter_.get().getType() != omnetpp::cPar::STRING;
    }

    static std::unique_ptr<omnetpp::cExpression> expressionOf(const omnetpp::cValue& text)
    {
        auto expression = std::make_unique<omnetpp::cDynamicExpression>();
        expression->parseNedExpr(text.stringValue());
        return expression;
    }

    /// The value in the parameter's type and unit.
    omnetpp::cValue fitted(const omnetpp::cValue& value, Fit fit) const
    {
        using namespace omnetpp;
        const cPar& target = parameter_.get();
        const char* unit = target.getUnit();
        try {
            if (target.getType() == cPar::BOOL) return value.boolValue();
            if (target.getType() == cPar::STRING) return value.stdstringValue();
            const double number = value.doubleValueInUnit(unit);
            if (target.getType() == cPar::DOUBLE) return {number, unit};
            return {checked_int_cast<intval_t>(whole(number, fit)), unit};
        } catch (const std::exception& error) {
            throw SettingError(value.str() + " does not fit " + path() + ", which is " +
                               cPar::getTypeName(target.getType()) +
                               (unit && *unit ? std::string(" in ") + unit : " with no unit") +
                               ": " + error.what());
        }
    }

    bool changed_ = false;
    omnetpp::cValue ownValue_;
    std::unique_ptr<omnetpp::cExpression> ownExpression_;
    omnetpp::cComponent* ownContext_ = nullptr;
};

/// Puts actions into a control.
class ControlSetter final : public ActionTarget {
public:
    explicit ControlSetter(const ParameterRef& parameter)
        : ActionTarget(parameter), control_(*parameter.control),
          allowed_(control_.allowed(parameter.module())), key_(parameter.owner().getId(), &control_)
    {
        if (!taken_.insert(key_).second) refuseSecondAction();
    }

    ~ControlSetter() override { taken_.erase(key_); }

    void check(const omnetpp::cValue& value, Fit fit) const override
    {
        highest_ = std::max(highest_, fitted(value, fit, true));
    }

    void set(const omnetpp::cValue& value, Fit fit) override
    {
        const double number = fitted(value, fit, false);
        omnetpp::cModule& module = parameter_.module();
        const omnetpp::cContextSwitcher switcher(&module);
        if (std::isfinite(highest_)) control_.checkHighest(module, highest_);
        if (!undo_) undo_ = control_.keep(module);
        control_.set(module, number);
    }

    void restore() override
    {
        if (!undo_) return;
        const omnetpp::cContextSwitcher switcher(&parameter_.module());
        std::exchange(undo_, nullptr)();
    }

private:
    static std::string textOf(double number) { return omnetpp::opp_stringf("%.10g", number); }

    double fitted(const omnetpp::cValue& value, Fit fit, bool isWritten) const
    {
        try {
            const double given = value.doubleValueInUnit(parameter_.unit());
            const double number = std::clamp(given, control_.low, control_.high);
            if (!std::isfinite(number)) throw SettingError("it is not a finite number");
            if (isWritten && !isClose(number, given)) {
                throw SettingError("it must be from " + textOf(control_.low) + " to " +
                                   textOf(control_.high));
            }
            if (!allowed_.empty()) return nearestAllowed(number, fit);
            return control_.isWhole ? whole(number, fit) : number;
        } catch (const std::exception& error) {
            const std::string& unit = control_.unit;
            throw SettingError(value.str() + " does not fit " + path() + ", which is a number " +
                               (unit.empty() ? "with no unit" : "in " + unit) + ": " +
                               error.what());
        }
    }

    double nearestAllowed(double number, Fit fit) const
    {
        const double nearest =
            *std::min_element(allowed_.begin(), allowed_.end(), [number](double a, double b) {
                return std::abs(a - number) < std::abs(b - number);
            });
        if (fit == Fit::Nearest || isClose(nearest, number)) return nearest;
        std::vector<std::string> texts;
        std::transform(allowed_.begin(), allowed_.end(), std::back_inserter(texts), textOf);
        throw SettingError("it must be one of " + listed(texts));
    }

    /// By the module's id.
    static inline std::set<std::pair<int, const Control*>> taken_;
    const Control& control_;
    std::vector<double> allowed_;
    std::pair<int, const Control*> key_;
    Control::Undo undo_;
    /// Of the values that the user has written.
    mutable double highest_ = -INFINITY;
};

using ActionTargets = std::vector<std::unique_ptr<ActionTarget>>;

/// Adds one for each parameter or control that has none yet.
inline void addTargets(const std::vector<ParameterRef>& found, ActionTargets& targets)
{
    const auto isControl = [](const ParameterRef& parameter) { return parameter.control; };
    const bool hasControl = std::any_of(found.begin(), found.end(), isControl);
    std::set<std::string> known;
    for (const auto& target : targets)
        known.insert(target->path());
    for (const ParameterRef& parameter : found) {
        if (known.count(parameter.path)) continue;
        if (parameter.control) targets.push_back(std::make_unique<ControlSetter>(parameter));
        // **.bitrate also matches the parameters that the control's module has read once.
        else if (!hasControl || parameter.get().isVolatile() || parameter.get().isMutable())
            targets.push_back(std::make_unique<ParameterSetter>(parameter));
    }
}

} // namespace cosim::opp
