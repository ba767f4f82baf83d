// Answers the ports of a model that was written for ns3-gym from a policy file.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "catalog.h"
#include "cosimbridge/connection.h"
#include "cosimbridge/opengym-port.h"
#include "cosimbridge/wire/policy.pb.h"

namespace cosim::opengym {

/// It turns ports and ids into nodes as the master did, by the layout that the file holds.
class Player {
public:
    /// Unless the file names its ports, they count from `lowestPort`.
    Player(const std::string& path, std::uint32_t lowestPort, std::uint32_t seed);

    /// `opening` is the port's first message, which must be the one that the master saw.
    void open(std::uint32_t number, const std::string& opening, const Part& actions);
    /// As Port::step.
    std::optional<Part> step(std::uint32_t number, const Situation& situation);

private:
    struct OpenPort {
        int place;
        Part actions;
        /// The node that asked last.
        std::string node = "";
        bool over = false;
    };

    /// Names the node that asks, and takes its id out of the observation's numbers.
    std::string identify(int place, std::vector<double>& numbers, double& id) const;
    void end(bool gameOver);

    const std::string path_;
    cosimbridge::v1::Ns3GymLayout layout_;
    std::uint32_t firstPort_;
    GymConnection connection_;
    /// By place: the spaces as agents saw them.
    std::vector<Spaces> spaces_;
    std::map<std::uint32_t, OpenPort> ports_;
    bool ended_ = false;
};

} // namespace cosim::opengym
