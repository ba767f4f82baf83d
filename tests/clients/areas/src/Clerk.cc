// Deletes a module at 2.5 s, and then rewards and measures nodes whose ids it writes out itself.
#include <omnetpp.h>

#include "cosimbridge/omnetpp/GymConnection.h"

using namespace omnetpp;
using cosim::opp::gym;

class Clerk : public cSimpleModule {
protected:
    void initialize() override { scheduleAt(2.5, new cMessage()); }

    void handleMessage(cMessage* message) override
    {
        delete message;
        if (*par("deletes").stringValue()) getModuleByPath(par("deletes"))->deleteModule();
        for (const std::string& node : cStringTokenizer(par("tips")).asVector()) {
            gym().reward(node, 0.25);
            gym().metric("reward", 7, node);
        }
    }
};

Define_Module(Clerk);
