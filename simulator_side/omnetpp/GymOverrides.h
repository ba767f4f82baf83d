// Finds lines of [simulator.parameters] that have no effect. Only GymConnection.cc includes this.
#pragma once

#include <omnetpp.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "cosimbridge/omnetpp/GymHosts.h"
#include "cosimbridge/omnetpp/GymNedNames.h"

namespace cosim::opp {

/// The scenario's overrides that no parameter has matched so far. OMNeT++ ignores such lines.
class GymOverrides {
public:
    /// OMNeT++ checks its own options, which have no dot, or a hyphen after the last.
    static bool isForParameter(const std::string& key)
    {
        const auto parts = partsOfKey(key);
        return parts.size() > 1 && parts.back() != "typename" &&
               parts.back().find('-') == std::string::npos;
    }

    void add(const std::string& key) { unmatched_[key].setPattern(key.c_str(), true, true, true); }

    void matchIn(omnetpp::cModule& root)
    {
        if (unmatched_.empty()) return;
        const auto look = [this](omnetpp::cComponent& component) {
            names_.insert(component.getName());
            for (int i = 0; i < component.getNumParams(); ++i) {
                const std::string path = component.par(i).getFullPath();
                for (auto it = unmatched_.begin(); it != unmatched_.end();)
                    it = it->second.matches(path.c_str()) ? unmatched_.erase(it) : std::next(it);
            }
        };
        walk(root, [&](omnetpp::cModule& module) {
            look(module);
            for (omnetpp::cModule::ChannelIterator it(&module); !it.end(); ++it)
                look(**it);
        });
    }

    std::vector<std::string> unmatched() const
    {
        std::vector<std::string> keys;
        for (const auto& entry : unmatched_)
            keys.push_back(entry.first);
        return keys;
    }

    /// Why one of them can match nothing in any run. C++ may give a module any name, so that of
    /// a module can be judged only at the end.
    std::optional<std::string> misspelling(bool atTheEnd) const
    {
        for (const std::string& key : unmatched()) {
            auto parts = partsOfKey(key);
            const std::string name = parts.back(), start = "the override " + key + " has no effect";
            const auto& declared = NedNames::get().allParameters;
            const auto fits = [&](const std::string& each) { return keyMatches(name, each); };
            if (name.find("**") == std::string::npos &&
                std::none_of(declared.begin(), declared.end(), fits))
                return start + ": no NED type has a parameter " + name;
            parts.pop_back();
            for (const std::string& part : parts) {
                const std::string module = part.substr(0, part.find('['));
                if (atTheEnd && !names_.count(module) && !mayNameAModule(module))
                    return start + ": no module is called " + module;
            }
        }
        return {};
    }

private:
    std::map<std::string, omnetpp::cPatternMatcher> unmatched_;
    /// Of all modules and channels that have been looked at.
    std::set<std::string> names_;
};

} // namespace cosim::opp
