// The cases on OMNeT++, and a few of its own.
#include <omnetpp.h>

#include <map>
#include <optional>

#include "cases.h"
#include "cosimbridge/omnetpp/GymConnection.h"

using namespace omnetpp;
using cosim::opp::gym;

class Cases : public cSimpleModule {
public:
    ~Cases() override
    {
        for (auto& entry : tasks)
            cancelAndDelete(entry.first);
        gym().leave("n[0]"); // By now the connection's module is gone.
    }

protected:
    void initialize() override
    {
        const auto at = [this](double time, Task task) {
            if (time > 10 && caseName() == "no events") return;
            auto* message = new cMessage();
            tasks[message] = task;
            scheduleAt(time, message);
        };
        const auto request = [](auto node, double seen, auto callback, double delay) {
            gym().request(node, {seen}, callback, delay);
        };
        stage.emplace(Stage{gym(), at, request, [] { return simTime().dbl(); },
                            [this] { return uniform(0, 1); }});
        setUp(*stage);
        const std::string name = caseName();
        if (name == "no events" || name == "endSimulation" || name == "error" || name == "host")
            at(1, [this] { gym().decide("n[0]", {par("level").doubleValue()}); });
        if (name == "endSimulation") at(2, [this] { endSimulation(); });
        if (name == "error") at(2, [] { throw cRuntimeError("the queue has overflowed"); });
        if (name == "host") {
            cModule* host = getParentModule()->getSubmodule("bus", 0);
            at(1, [host] { gym().decide(gym().nodeId(host), {1}); });
            at(2, [host] { host->deleteModule(); });
        }
    }

    void handleMessage(cMessage* message) override
    {
        const Task task = tasks.extract(message).mapped();
        delete message;
        task();
    }

    void finish() override
    {
        stage->onFinish();
        recordScalar("finished", 1);
    }

private:
    std::optional<Stage> stage;
    std::map<cMessage*, Task> tasks;
};

Define_Module(Cases);
