// Rewards and metrics as OMNeT++ results. Like GymHosts.h, only GymConnection.cc includes this.
#pragma once

#include <omnetpp.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <unordered_map>

#include "cosimbridge/layer.h"
#include "cosimbridge/omnetpp/GymHosts.h"

namespace cosim::opp {

/// Records what the master counts in its tables, by the same rules, as scalars and vectors.
///
/// They cannot be @statistic properties, since metrics are named as the model runs, and a node may
/// be rewarded after its module is gone. So the switches for those are obeyed here.
class GymStatistics final : public Layer::Listener {
public:
    /// `gym` records all scalars, and must give `scalarPath` as its path meanwhile.
    GymStatistics(omnetpp::cModule& gym, const GymHosts& hosts) : gym_(gym), hosts_(hosts) {}

    void began(const std::string& node) override
    {
        Life* life = &lifeOf(node);
        if (life->hasDecided) {
            closeVectors(node);
            life = &addLife(node, life->number + 1);
        }
        life->hasDecided = true;
        if (life->number == 1) locate(*life, node);
        seriesOf(*life, reward); // A node that earns nothing has a return of 0.
    }

    void rewarded(const std::string& node, double value) override
    {
        collect(lifeOf(node), reward, value, 1);
    }

    void measured(const std::string& name, double value, const std::string& node,
                  double weight) override
    {
        if (std::isnan(value)) return;
        collect(lifeOf(node), name == reward ? "reward metric" : name, value, weight);
    }

    /// Frees their buffers. A later sample begins a new vector of the same name.
    void closeVectors(const std::string& node)
    {
        if (const auto found = latest_.find(node); found != latest_.end()) close(*found->second);
    }

    /// Writes the scalars.
    void finish()
    {
        for (Life& life : lives_) {
            close(life);
            scalarPath_ = life.path;
            for (const auto& [name, series] : life.series)
                writeScalars(life, name, series);
            scalarPath_.clear();
        }
    }

    const std::string& scalarPath() const { return scalarPath_; }

    /// By the full path of each host that was a node, the name of its first life.
    std::map<std::string, std::string> nodesByHost() const
    {
        std::map<std::string, std::string> nodes;
        for (const Life& life : lives_) {
            if (life.hasHost) nodes.emplace(life.path, life.name);
        }
        return nodes;
    }

private:
    static constexpr const char* reward = "reward";

    struct Series {
        std::set<std::string> modes;
        bool wantsVector = false;
        void* vector = nullptr;
        double count = 0, weight = 0, sum = 0, min = INFINITY, max = -INFINITY, last = 0;
    };

    struct Life {
        /// As in the master's tables: car[4], and car[4]#2 when it returns.
        std::string name, path;
        int number = 1;
        bool hasHost = false, hasDecided = false;
        std::map<std::string, Series> series;
    };

    static std::string resultName(const std::string& name) { return "gym:" + name; }

    Life& lifeOf(const std::string& node)
    {
        const auto found = latest_.find(node);
        return found == latest_.end() ? addLife(node, 1) : *found->second;
    }

    Life& addLife(const std::string& node, int number)
    {
        Life& life = lives_.emplace_back();
        life.name = number == 1 ? node : node + "#" + std::to_string(number);
        life.number = number;
        locate(life, node);
        return *(latest_[node] = &life);
    }

    void locate(Life& life, const std::string& node) const
    {
        if (life.hasHost) return;
        life.path = hosts_.pathOf(node);
        life.hasHost = !life.path.empty();
        if (!life.hasHost) life.path = gym_.getFullPath() + (node.empty() ? "" : "." + life.name);
    }

    static Series& seriesOf(Life& life, const std::string& name)
    {
        const auto [entry, isNew] = life.series.try_emplace(name);
        Series& series = entry->second;
        if (isNew) {
            const std::string path = life.path + "." + resultName(name);
            series.modes = modesOf(path);
            // A vector that is switched off would still be listed in the file, as an empty one.
            series.wantsVector =
                series.modes.count("vector") && isOn(path + ":vector", "vector-recording");
        }
        return series;
    }

    static bool isOn(const std::string& path, const char* option)
    {
        return omnetpp::getEnvir()->getConfig()->getAsBool(path.c_str(),
                                                           omnetpp::cConfigOption::get(option));
    }

    /// What statistic-recording and result-recording-modes leave of our seven modes.
    static std::set<std::string> modesOf(const std::string& path)
    {
        using omnetpp::cConfigOption;
        const std::set<std::string> all = {"count", "sum", "mean", "min", "max", "last", "vector"};
        omnetpp::cConfiguration& config = *omnetpp::getEnvir()->getConfig();
        if (!isOn(path, "statistic-recording")) return {};
        const std::string text =
            config.getAsString(path.c_str(), cConfigOption::get("result-recording-modes"));
        std::set<std::string> modes;
        if (text != "-" && (text[0] == '+' || text[0] == '-')) modes = all;
        for (const std::string& mode : omnetpp::cStringTokenizer(text.c_str(), ", ").asVector()) {
            if (mode == "default" || mode == "all")
                modes.insert(all.begin(), all.end());
            else if (mode[0] == '-')
                modes.erase(mode.substr(1));
            else
                modes.insert(mode.substr(mode[0] == '+'));
        }
        return modes;
    }

    static void collect(Life& life, const std::string& name, double value, double weight)
    {
        Series& series = seriesOf(life, name);
        series.count += 1;
        series.weight += weight;
        if (weight) series.sum += value * weight;
        series.min = std::min(series.min, value);
        series.max = std::max(series.max, value);
        series.last = value;
        if (!series.wantsVector) return;
        omnetpp::cEnvir& envir = *omnetpp::getEnvir();
        if (!series.vector) series.vector = open(envir, life, resultName(name) + ":vector", 0);
        envir.recordInOutputVector(series.vector, omnetpp::simTime(), value);
    }

    /// For an OMNeT++ that sets a vector's attributes after it is registered, as 5.7 does.
    template <typename Envir, typename = decltype(&Envir::setVectorAttribute)>
    static void* open(Envir& envir, const Life& life, const std::string& name, int)
    {
        void* vector = envir.registerOutputVector(life.path.c_str(), name.c_str());
        for (const auto& [key, value] : attributesOf(life))
            envir.setVectorAttribute(vector, key.c_str(), value.c_str());
        return vector;
    }

    template <typename Envir>
    static void* open(Envir& envir, const Life& life, const std::string& name, long)
    {
        omnetpp::opp_string_map attributes = attributesOf(life);
        return envir.registerOutputVector(life.path.c_str(), name.c_str(), &attributes);
    }

    static void close(Life& life)
    {
        for (auto& [name, series] : life.series) {
            if (series.vector) omnetpp::getEnvir()->deregisterOutputVector(series.vector);
            series.vector = nullptr;
        }
    }

    static omnetpp::opp_string_map attributesOf(const Life& life)
    {
        omnetpp::opp_string_map attributes;
        if (!life.name.empty()) attributes["node"] = life.name.c_str();
        return attributes;
    }

    void writeScalars(const Life& life, const std::string& name, const Series& series)
    {
        omnetpp::opp_string_map attributes = attributesOf(life);
        const auto write = [&](const std::string& mode, double value) {
            if (!series.modes.count(mode)) return;
            const std::string full = resultName(name) + ":" + mode;
            omnetpp::getEnvir()->recordScalar(&gym_, full.c_str(), value, &attributes);
        };
        write("count", series.count);
        write("sum", series.sum);
        if (series.count == 0) return;
        write("mean", series.weight ? series.sum / series.weight : NAN);
        write("min", series.min);
        write("max", series.max);
        write("last", series.last);
    }

    omnetpp::cModule& gym_;
    const GymHosts& hosts_;
    /// In the order of their first sample or decision. A deque, so that pointers stay valid.
    std::deque<Life> lives_;
    std::unordered_map<std::string, Life*> latest_;
    std::string scalarPath_;
};

} // namespace cosim::opp
