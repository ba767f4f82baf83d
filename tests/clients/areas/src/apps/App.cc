// A host's application. It decides each second, and earns its host's `pay` for that.
#include <omnetpp.h>

#include "cosimbridge/omnetpp/GymConnection.h"
#include "messages/Tick_m.h"

using namespace omnetpp;
using cosim::opp::gym;

class App : public cSimpleModule {
public:
    ~App() override { cancelAndDelete(tick); }

protected:
    void initialize() override
    {
        if (par("asks").boolValue()) scheduleAt(1, tick = new Tick());
    }

    void handleMessage(cMessage*) override
    {
        const std::string node = gym().nodeId(this);
        const double pay = par("pay");
        gym().decide(node, 0);
        if (pay != 0) gym().reward(node, pay * simTime().dbl());
        gym().metric("queue length", uniform(0, pay), node);
        gym().metric("load", pay);
        gym().metric("broken", NAN, node);
        emit(registerSignal("paid"), pay);
        tick->setCount(tick->getCount() + 1);
        if (tick->getCount() == par("leavesAfter").intValue()) gym().leave(node);
        scheduleAt(simTime() + 1, tick);
    }

    void finish() override { recordScalar("pay", par("pay").doubleValue()); }

private:
    Tick* tick = nullptr;
};

Define_Module(App);
