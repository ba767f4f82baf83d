// Expressions over signals and parameters. Only GymNodes.cc includes this.
#pragma once

#include <omnetpp.h>

#include <cctype>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cosimbridge/omnetpp/GymFeeds.h"

namespace cosim::opp {

/// An expression of OMNeT++, in which calls such as mean(app.delay, 0) and the paths of parameters
/// have been replaced by variables. All values are plain numbers.
class Formula {
public:
    struct SignalTerm {
        std::string function;
        Summary summary;
        Source source;
        /// For a window with no value.
        std::optional<double> fallback;
        /// The summary is taken for each module, and the term is Jain's index of those.
        bool isFairness = false;
        /// As max(app.length, 0), which is OMNeT++'s own max if that path is a parameter.
        bool mayBeParameter = false;
    };

    /// Whether the text is more than a source: it sums one up, somewhere.
    static bool hasSummary(const std::string& text)
    {
        for (std::size_t at = 0; at < text.size(); ++at) {
            if (!isLetter(text[at])) continue;
            const std::size_t start = std::exchange(at, endOfName(text, at));
            const std::string name = text.substr(start, at - start);
            if (nextAfterSpaces(text, at) == '(' && summaryCalled(name)) return true;
        }
        return false;
    }

    explicit Formula(const std::string& written) : text(trimmed(written))
    {
        for (std::size_t at = 0; at < text.size();) {
            const char c = text[at];
            if (startsName(text, at))
                plain_ += readName(at);
            else if (isDigit(c))
                plain_ += readNumber(at);
            else if (c == '"' || c == '\'')
                plain_ += take(at, std::min(text.find(c, at + 1), text.size() - 1) + 1);
            else
                plain_ += text[at++];
        }
        try {
            expression_.parse(plain_.c_str(), new Variables(values_));
        } catch (const std::exception& error) {
            throw SettingError(std::string("this is not a formula: ") + error.what());
        }
    }

    Formula(const Formula&) = delete;

    static std::string signalVariable(std::size_t i) { return "signal" + std::to_string(i); }
    static std::string parameterVariable(std::size_t i) { return "parameter" + std::to_string(i); }

    double evaluate(std::map<std::string, omnetpp::cValue> values, omnetpp::cModule& origin) const
    {
        values_ = std::move(values);
        const omnetpp::cValue result = expression_.evaluate(&origin);
        if (result.getType() == omnetpp::cValue::BOOL) return result.boolValue();
        if (!result.isNumeric() || (result.getUnit() && *result.getUnit()))
            throw SettingError("it gives " + result.str() + ", which is not a plain number");
        return result.doubleValue();
    }

    const std::string text;
    std::vector<SignalTerm> signals;
    std::vector<Path> parameters;
    bool usesIndex = false;

private:
    static constexpr std::size_t npos = std::string::npos;

    struct Variables final : omnetpp::cDynamicExpression::IResolver {
        using Values = std::map<std::string, omnetpp::cValue>;
        using IResolver::readVariable;

        explicit Variables(const Values& given) : values(given) {}
        IResolver* dup() const override { return new Variables(values); }
        omnetpp::cValue readVariable(omnetpp::cExpression::Context*, const char* name) override
        {
            return values.at(name);
        }

        const Values& values;
    };

    static std::optional<Summary> summaryCalled(const std::string& name)
    {
        static const std::map<std::string, Summary::Kind> kinds = {
            {"count", Summary::Count}, {"sum", Summary::Sum}, {"last", Summary::Last},
            {"mean", Summary::Mean},   {"avg", Summary::Avg}, {"timeavg", Summary::TimeAvg},
            {"min", Summary::Min},     {"max", Summary::Max}, {"stddev", Summary::Stddev}};
        if (const auto kind = kinds.find(name); kind != kinds.end()) return Summary{kind->second};
        if (name[0] != 'p' || !isDigit(name[1]) || name.find_first_not_of("0123456789.", 1) != npos)
            return {};
        const double percent = omnetpp::opp_atof(name.c_str() + 1);
        if (percent > 100)
            throw SettingError(name + " is above the 100th percentile; write one such as p99.9");
        return Summary{Summary::Percentile, percent};
    }

    static bool isKeyword(const std::string& name)
    {
        for (const char* word : {"elapsed", "now", "index", "true", "false", "inf", "nan"}) {
            if (name == word) return true;
        }
        return false;
    }

    static bool isLetter(unsigned char c) { return std::isalpha(c) || c == '_'; }
    static bool isDigit(unsigned char c) { return std::isdigit(c); }

    static char nextAfterSpaces(const std::string& text, std::size_t at)
    {
        return text[std::min(text.find_first_not_of(" \t\r\n", at), text.size())];
    }

    std::string take(std::size_t& at, std::size_t end) const
    {
        const std::size_t start = std::exchange(at, end);
        return text.substr(start, end - start);
    }

    std::string readNumber(std::size_t& at) const
    {
        std::size_t end = std::min(text.find_first_not_of("0123456789.", at), text.size());
        if (std::tolower(text[end]) == 'e') {
            const std::size_t digits = end + 1 + (text[end + 1] == '-' || text[end + 1] == '+');
            if (isDigit(text[digits]))
                end = std::min(text.find_first_not_of("0123456789", digits), text.size());
        }
        if (isLetter(nextAfterSpaces(text, end))) {
            throw SettingError("numbers in a formula have no units; each value is in the unit that "
                               "its NED file gives it, so write 0.01 for 10ms if that is seconds");
        }
        return take(at, end);
    }

    static bool startsName(const std::string& text, std::size_t at)
    {
        return isLetter(text[at]) || (text.compare(at, 2, "^.") == 0 && !isDigit(text[at + 2]));
    }

    static std::size_t endOfName(const std::string& text, std::size_t at)
    {
        while (text.compare(at, 2, "^.") == 0)
            at += 2;
        while (isLetter(text[at]) || isDigit(text[at]) || text[at] == '.' || text[at] == '$' ||
               text[at] == '[')
            at = text[at] == '[' ? std::min(text.find(']', at), text.size() - 1) + 1 : at + 1;
        return at;
    }

    /// Reads a function's name, a summary or a parameter, and gives what stands for it.
    std::string readName(std::size_t& at)
    {
        const std::string name = take(at, endOfName(text, at));
        if (nextAfterSpaces(text, at) == '(') return readCall(name, at);
        usesIndex = usesIndex || name == "index";
        if (isKeyword(name)) return name;
        parameters.emplace_back(name);
        return parameterVariable(parameters.size() - 1);
    }

    /// Of one of OMNeT++'s own functions, it reads nothing.
    std::string readCall(const std::string& function, std::size_t& at)
    {
        const std::optional<Summary> summary = summaryCalled(function);
        if (!summary && function != "fairness") return function;
        const std::size_t open = text.find('(', at), close = closingOf(text, open);
        if (close == npos) throw SettingError("the ( after " + function + " is not closed");
        const std::string inside = text.substr(open + 1, close - open - 1);
        std::optional<SignalTerm> term =
            summary ? summaryTerm(function, *summary, inside) : fairnessTerm(inside);
        if (!term) return function;
        at = close + 1;
        signals.push_back(std::move(*term));
        return signalVariable(signals.size() - 1);
    }

    static SignalTerm fairnessTerm(const std::string& inside)
    {
        const Formula inner(inside);
        if (inner.plain_ != signalVariable(0) || inner.signals.empty() ||
            inner.signals[0].isFairness) {
            throw SettingError("fairness takes one summary of several modules, as in "
                               "fairness(count(server.app[*].packetReceived))");
        }
        SignalTerm term = inner.signals[0];
        term.isFairness = true;
        term.mayBeParameter = false;
        return term;
    }

    /// Empty for the min or max of two numbers.
    static std::optional<SignalTerm> summaryTerm(const std::string& function, Summary summary,
                                                 const std::string& inside)
    {
        std::size_t comma = 0;
        while (comma < inside.size() && inside[comma] != ',')
            comma = (inside[comma] == '(' ? closingOf(inside, comma) : comma) + 1;
        const std::string first = trimmed(inside.substr(0, comma));
        if (comma == inside.size()) return SignalTerm{function, summary, Source(first), {}};
        if (summary.kind == Summary::Sum || summary.kind == Summary::Count)
            throw SettingError(function + " takes one argument; it is 0 if no value has come");
        const std::optional<double> fallback = numberIn(inside.substr(comma + 1));
        const bool isExtreme = summary.kind == Summary::Min || summary.kind == Summary::Max;
        if (isExtreme && !(fallback && isSource(first))) return {};
        if (!fallback)
            throw SettingError("the second argument of " + function + " must be a number");
        SignalTerm term{function, summary, Source(first), fallback};
        term.mayBeParameter = isExtreme && term.source.filters.empty() && first[0] != '*';
        return term;
    }

    /// A path, inside any result filters that are no summaries.
    static bool isSource(const std::string& text)
    {
        if (text[0] == '*') return true;
        if (!startsName(text, 0) || isKeyword(text)) return false;
        const std::size_t end = endOfName(text, 0), open = text.find('(');
        if (end == text.size()) return true;
        const std::string name = text.substr(0, end);
        return nextAfterSpaces(text, end) == '(' && closingOf(text, open) == text.size() - 1 &&
               !summaryCalled(name) && omnetpp::cResultFilterType::find(name.c_str());
    }

    static std::optional<double> numberIn(const std::string& text)
    {
        const Formula given(text);
        if (std::any_of(text.begin(), text.end(),
                        [](char c) { return isLetter(c) && std::tolower(c) != 'e'; }) ||
            !given.parameters.empty())
            return {};
        return given.evaluate({}, *omnetpp::getSimulation()->getSystemModule());
    }

    /// With variables in place of the terms.
    std::string plain_;
    mutable std::map<std::string, omnetpp::cValue> values_;
    omnetpp::cDynamicExpression expression_;
};

} // namespace cosim::opp
