// Finds ini lines that do not do what their writer meant. Only GymNodes.cc includes this.
#pragma once

#include <omnetpp.h>

#include <string>
#include <vector>

#include "cosimbridge/omnetpp/GymNedNames.h"
#include "cosimbridge/omnetpp/GymPaths.h"

namespace cosim::opp {

/// The part of a key such as *.nodes.interval that stands for the module's own name.
inline std::string moduleNameIn(const std::string& key)
{
    const std::string modules = key.substr(0, lastDot(key));
    return modules.substr(lastDot(modules) + 1);
}

/// Refuses lines that name the module and none of its parameters. OMNeT++ ignores them.
inline void refuseMisspeltLines(const omnetpp::cModule& module)
{
    using namespace omnetpp;
    const auto lines = getEnvir()->getConfigEx()->getKeyValuePairs(cConfigurationEx::FILT_PARAM);
    for (std::size_t i = 0; i < lines.size(); i += 2) {
        const std::string key = lines[i], name = key.substr(lastDot(key) + 1);
        const cPatternMatcher modules(key.substr(0, lastDot(key)).c_str(), true, true, true);
        const bool isForIt = moduleNameIn(key).find(module.getName()) != std::string::npos &&
                             modules.matches(module.getFullPath().c_str());
        if (!isForIt || module.hasPar(name.c_str()) || name == "typename" ||
            name.find_first_of("*-") != std::string::npos)
            continue;
        // With more wildcards, it may be meant for a module of the model that has a like name.
        const bool isOnlyForIt = moduleNameIn(key).find_first_of("*?{") == std::string::npos &&
                                 key.find("**") == std::string::npos;
        if (isOnlyForIt || !NedNames::get().modelParameters.count(name)) {
            throw cRuntimeError("The line %s has no effect; GymNodes has: %s", key.c_str(),
                                listed(parametersOf(module)).c_str());
        }
    }
}

} // namespace cosim::opp
