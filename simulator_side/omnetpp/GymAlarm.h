// The event at which the master has asked for a message. Models have no need to include this.
#pragma once

#include <omnetpp.h>

#include <algorithm>
#include <climits>
#include <optional>

namespace cosim::opp {

/// It never keeps a run going: when no other event is left, the scheduler deletes it as stale.
class GymAlarm final : public omnetpp::cMessage {
public:
    /// `slot` points to it for as long as it exists.
    explicit GymAlarm(omnetpp::cMessage*& slot) : cMessage("gym alarm"), slot_(slot)
    {
        slot_ = this;
        // Before the model's own events of that instant, but after a request to stop.
        setSchedulingPriority(SHRT_MIN + 1);
    }

    ~GymAlarm() override { slot_ = nullptr; }

    /// The first simulation time that is not before `seconds`, if there is one.
    static std::optional<omnetpp::simtime_t> timeFor(double seconds)
    {
        if (!(seconds < omnetpp::SimTime::getMaxTime().dbl() * 0.999)) return {};
        omnetpp::simtime_t time = std::max(seconds, 0.0);
        while (time.dbl() < seconds)
            time.setRaw(time.raw() + 1);
        return std::max(time, omnetpp::simTime());
    }

    bool isStale() override
    {
        omnetpp::cFutureEventSet& events = *omnetpp::getSimulation()->getFES();
        for (int i = 0; i < events.getLength(); ++i) {
            if (events.get(i) != this && !events.get(i)->isStale()) return false;
        }
        return true;
    }

private:
    omnetpp::cMessage*& slot_;
};

} // namespace cosim::opp
