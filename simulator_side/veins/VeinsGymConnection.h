// How a model in Veins 5 asks for actions: as one in plain OMNeT++ does, with cosim::opp::gym().
#pragma once

#include <chrono>

#include "cosimbridge/omnetpp/GymConnection.h"

namespace cosim::opp {

/// The module behind VeinsGymConnection.ned. Models have no need to name it.
class VeinsGymModule : public GymModule {
public:
    std::string hostId(const omnetpp::cModule& host) const override;

protected:
    using GymModule::receiveSignal;

    void begin() override;
    void receiveSignal(omnetpp::cComponent*, omnetpp::simsignal_t, const omnetpp::SimTime&,
                       omnetpp::cObject*) override;

private:
    std::chrono::steady_clock::time_point lastSign_;
};

} // namespace cosim::opp
