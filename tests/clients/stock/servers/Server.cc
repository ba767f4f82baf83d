// A model that knows nothing of cosimbridge, in a namespace of its own.
#include <omnetpp.h>

#include <cstdlib>

using namespace omnetpp;

namespace stock {

class Server : public cSimpleModule {
    void initialize() override { scheduleAt(par("startTime"), new cMessage("job")); }

    void handleMessage(cMessage* job) override
    {
        emit(registerSignal("done"), 1);
        emit(registerSignal("first"), uniform(0, 1, 0));
        emit(registerSignal("second"), uniform(0, 1, 1));
        emit(registerSignal("plain"), std::rand());
        scheduleAt(simTime() + par("work"), job);
    }
};

Define_Module(Server);

} // namespace stock
