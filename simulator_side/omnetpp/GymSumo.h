// Gives SUMO the episode's seed, which the seed set does not reach. Only GymConnection.cc includes
// this. It knows SUMO's starters by their parameters, so it needs none of their frameworks.
#pragma once

#include <omnetpp.h>

#include <cctype>
#include <string>

namespace cosim::opp {

/// A manager of Veins, or a launcher of Artery.
inline bool startsSumo(const omnetpp::cModule& module)
{
    return module.hasPar("seed") && ((module.hasPar("moduleType") && module.hasPar("connectAt")) ||
                                     (module.hasPar("sumocfg") && module.hasPar("command")));
}

/// The parameter with SUMO's command line, or null if a daemon starts SUMO.
inline omnetpp::cPar* sumoCommand(omnetpp::cModule& starter)
{
    const char* name = starter.hasPar("sumocfg") ? "command" : "commandLine";
    return starter.hasPar(name) ? &starter.par(name) : nullptr;
}

/// SUMO refuses an option that is given twice.
inline void removeOption(std::string& line, const std::string& option)
{
    const auto endOfWord = [&](std::size_t at) {
        return std::min(line.find(' ', at), line.size());
    };
    for (std::size_t at = 0; (at = line.find(" " + option, at)) != std::string::npos; ++at) {
        std::size_t end = at + 1 + option.size();
        if (end < line.size() && line[end] != ' ' && line[end] != '=') continue;
        const bool hasValue = line[end] == '=';
        end = endOfWord(end);
        const std::size_t next = line.find_first_not_of(' ', end);
        if (!hasValue && next != std::string::npos &&
            (std::isalnum(static_cast<unsigned char>(line[next])) || line[next] == '$' ||
             line[next] == '%'))
            end = endOfWord(next);
        line.erase(at, end - at);
        return;
    }
}

/// Makes SUMO follow the starter's parameter `seed` and nothing else. Returns false if its command
/// line is a script's, to which no seed can be given.
inline bool bindSumoToSeed(omnetpp::cModule& starter, bool keepOwnSeed)
{
    if (starter.hasPar("launchConfig")) {
        // Veins passes the parameter on only if the launch file has no seed of its own.
        omnetpp::cXMLElement* launch = starter.par("launchConfig").xmlValue();
        for (omnetpp::cXMLElement* own : launch->getChildrenByTagName("seed"))
            delete launch->removeChild(own);
    }
    omnetpp::cPar* command = sumoCommand(starter);
    if (!command) return true;
    std::string line = command->stdstringValue();
    const auto has = [&](const char* text) { return line.find(text) != std::string::npos; };
    if (!has(" --remote-port")) return has("$seed") || has("%SEED%") || keepOwnSeed;
    // With `random` in its config, SUMO would ignore any seed. A command line beats the config.
    removeOption(line, "--random");
    std::string options = " --random false";
    if (!has("$seed") && !has("%SEED%") && !(keepOwnSeed && has(" --seed"))) {
        removeOption(line, "--seed");
        const long seed = starter.par("seed").intValue();
        options += " --seed " + (seed < 0 ? "$seed" : std::to_string(seed));
    }
    line.insert(line.find(" --remote-port"), options);
    // The parameter is not marked as mutable, but nothing has read it yet.
    command->copyIfShared()->setStringValue(line.c_str());
    return true;
}

} // namespace cosim::opp
