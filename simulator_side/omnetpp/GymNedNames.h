// The names in the model's NED types, which tell what an ini line can be meant for.
#pragma once

#include <omnetpp.h>

#include <cctype>
#include <set>
#include <sstream>
#include <string>
#include <vector>

namespace cosim::opp {

/// The parts of an ini file's key between its dots. Those in [0..3] do not count.
inline std::vector<std::string> partsOfKey(const std::string& key)
{
    std::vector<std::string> parts(1);
    int depth = 0;
    for (const char letter : key) {
        depth += (letter == '[' || letter == '{') - (letter == ']' || letter == '}');
        if (letter == '.' && !depth)
            parts.emplace_back();
        else
            parts.back() += letter;
    }
    return parts;
}

inline bool keyMatches(const std::string& key, const std::string& path)
{
    return omnetpp::cPatternMatcher(key.c_str(), true, true, true).matches(path.c_str());
}

/// It looks at types and not at modules, since a module may be created at any time.
struct NedNames {
    /// Of all types but ours.
    std::set<std::string> modelParameters;
    std::set<std::string> allParameters;
    /// Such as the names of submodules, and what is in strings.
    std::set<std::string> words;

    /// The types are read once, and only if someone asks: a framework has thousands.
    static const NedNames& get()
    {
        static const NedNames names;
        return names;
    }

private:
    NedNames()
    {
#if OMNETPP_VERSION >= 0x0600
        using namespace omnetpp::internal;
#endif
        using namespace omnetpp;
        auto& types = *componentTypes.getInstance();
        for (int i = 0; i < types.size(); ++i) {
            const auto& type = *static_cast<cComponentType*>(types.get(i));
            const bool isOurs = std::string(type.getFullName()).rfind("org.cosimbridge.", 0) == 0;
            std::istringstream source(type.getNedSource());
            for (std::string line; std::getline(source, line);)
                read(line.substr(0, line.find("//")), isOurs);
        }
    }

    void read(std::string line, bool isOurs)
    {
        static const std::set<std::string> kinds = {"bool",   "double", "int",
                                                    "object", "string", "xml"};
        for (char& letter : line) {
            if (!std::isalnum(static_cast<unsigned char>(letter)) && letter != '_') letter = ' ';
        }
        std::istringstream stream(line);
        std::string first, word;
        for (int place = 0; stream >> word; place += word != "volatile") {
            words.insert(word);
            if (place == 0) first = word;
            if (place != 1 || !kinds.count(first)) continue;
            allParameters.insert(word);
            if (!isOurs) modelParameters.insert(word);
        }
    }
};

/// Whether another run could have a module of this name. The C++ may number its modules, as in
/// client7, or take the name from a line such as *.manager.moduleName = "bus".
inline bool mayNameAModule(const std::string& name)
{
    if (name.find_first_of("*?{$0123456789") != std::string::npos) return true;
    const auto lines = omnetpp::getEnvir()->getConfigEx()->getKeyValuePairs();
    for (std::size_t i = 1; i < lines.size(); i += 2) {
        const std::string value = lines[i];
        for (std::size_t at = 0; (at = value.find(name, at)) != std::string::npos; ++at) {
            // A path, as in a formula, only refers to a module.
            const char next = value[at + name.size()];
            if (next != '.' && next != '[') return true;
        }
    }
    return NedNames::get().words.count(name);
}

/// Keeps a model's own lines, such as **.address, from one of our modules. Call it before the
/// module's parameters are read. A line that has only wildcards for the module is ours only if no
/// type of the model has such a parameter.
inline void ignoreLinesOfTheModel(omnetpp::cModule& module)
{
    using namespace omnetpp;
    struct Type : cComponentType {
        static void assign(cModule& to)
        {
            (to.getComponentType()->*&Type::applyPatternAssignments)(&to);
        }
    };
    Type::assign(module); // What the network's NED file assigns still beats the ini file.
    const auto lines = getEnvir()->getConfigEx()->getKeyValuePairs();
    for (int k = 0; k < module.getNumParams(); ++k) {
        cPar& parameter = module.par(k);
        if (parameter.isSet()) continue;
        const std::string path = parameter.getFullPath();
        std::string value = "default";
        bool isHidden = false;
        for (std::size_t i = 0; i < lines.size(); i += 2) {
            if (!keyMatches(lines[i], path)) continue;
            const auto parts = partsOfKey(lines[i]);
            const bool namesIt =
                parts.size() > 1 && parts.end()[-2].find_first_not_of('*') != std::string::npos;
            if (namesIt || !NedNames::get().modelParameters.count(parameter.getName())) {
                value = lines[i + 1];
                break;
            }
            isHidden = true;
        }
        if (isHidden && value == "default")
            parameter.acceptDefault();
        else if (isHidden)
            parameter.parse(value.c_str());
    }
}

} // namespace cosim::opp
