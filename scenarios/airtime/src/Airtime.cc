// Beacons, and a task to learn that sends nothing itself. So what happens to the beacons is due to
// the updates alone. Nothing here knows of those: the VeinsCarrier in the network sends them.
#include <algorithm>
#include <map>
#include <memory>
#include <set>

#include "cosimbridge/veins/VeinsGymConnection.h"
#include "veins/base/phyLayer/PhyToMacControlInfo.h"
#include "veins/modules/application/ieee80211p/DemoBaseApplLayer.h"
#include "veins/modules/mac/ieee80211p/Mac1609_4.h"
#include "veins/modules/phy/DeciderResult80211.h"

using cosim::opp::gym;

namespace {

constexpr double rates[] = {3, 6, 12, 18, 27};               // Mbit/s.
constexpr double neededPowers[] = {-85, -82, -77, -73, -68}; // dBm, for each of those.
constexpr double silence = -90;                              // dBm.

/// Who should get one beacon, and what has come of that. No radio could know this.
struct Audience {
    std::set<int> modules;
    double received = 0, delays = 0;
};

struct Beacon : veins::BaseFrame1609_4 {
    Beacon* dup() const override { return new Beacon(*this); }

    simtime_t made = simTime();
    /// An RSU's beacon has none.
    std::shared_ptr<Audience> audience;
};

} // namespace

/// What RSUs and vehicles share: the timer for beacons.
class BeaconSender : public veins::DemoBaseApplLayer {
public:
    ~BeaconSender() override { cancelAndDelete(timer); }

protected:
    void initialize(int stage) override
    {
        DemoBaseApplLayer::initialize(stage);
        if (stage != 0) return;
        interval = par("interval");
        timer = new cMessage("beacon");
        scheduleAt(std::max<simtime_t>(simTime(), par("start")) + uniform(0, interval), timer);
    }

    virtual void beforeSending(Beacon& beacon) = 0;

    void handleSelfMsg(cMessage* message) override
    {
        if (message != timer) return DemoBaseApplLayer::handleSelfMsg(message);
        auto* beacon = new Beacon();
        populateWSM(beacon);
        beacon->setByteLength(par("beaconSize").intValue());
        beacon->setUserPriority(0); // Best effort.
        beforeSending(*beacon);
        sendDown(beacon);
        scheduleAt(simTime() + interval * uniform(0.9, 1.1), timer);
    }

private:
    cMessage* timer = nullptr;
    double interval = 0;
};

class AirtimeRsu : public BeaconSender {
protected:
    using BeaconSender::receiveSignal;

    void initialize(int stage) override
    {
        BeaconSender::initialize(stage);
        if (stage == 0) findHost()->subscribe(veins::Mac1609_4::sigChannelBusy, this);
    }

    void receiveSignal(cComponent*, simsignal_t, bool busy, cObject*) override
    {
        if (isBusy) busyTime += simTime() - changed;
        isBusy = busy;
        changed = simTime();
    }

    void beforeSending(Beacon&) override
    {
        receiveSignal(this, 0, isBusy, nullptr);
        gym().metric("channel busy", busyTime / (simTime() - measured));
        busyTime = 0;
        measured = simTime();
    }

private:
    bool isBusy = false;
    simtime_t changed, measured, busyTime;
};

class AirtimeCar : public BeaconSender {
public:
    AirtimeCar() { all.insert(this); }
    ~AirtimeCar() override { all.erase(this); }

protected:
    void beforeSending(Beacon& beacon) override
    {
        // A beacon that has not arrived by the time of the next one counts as lost.
        if (audience && !audience->modules.empty()) {
            gym().metric("beacons lost", 1 - audience->received / audience->modules.size());
            if (audience->received)
                gym().metric("beacon delay", audience->delays / audience->received);
        }
        beacon.audience = audience = std::make_shared<Audience>();
        for (const AirtimeCar* other : all) {
            const double distance = curPosition.distance(other->curPosition);
            if (other != this && distance <= par("reach").doubleValue())
                audience->modules.insert(other->getId());
        }
        chooseRate();
    }

    void onWSM(veins::BaseFrame1609_4* frame) override
    {
        const Beacon& beacon = *check_and_cast<Beacon*>(frame);
        if (!beacon.audience) {
            auto* info = check_and_cast<veins::PhyToMacControlInfo*>(frame->getControlInfo());
            auto* result = static_cast<veins::DeciderResult80211*>(info->getDeciderResult());
            rsuPowers[info->getSourceAddress()] = result->getRecvPower_dBm();
        } else if (beacon.audience->modules.count(getId())) {
            ++beacon.audience->received;
            beacon.audience->delays += (simTime() - beacon.made).dbl();
        }
    }

private:
    /// A rate earns its share of the fastest, if the link still carries it one interval later.
    void chooseRate()
    {
        double power = silence;
        for (const auto& [rsu, its] : rsuPowers)
            power = std::max(power, its);
        const std::string node = gym().nodeId(this);
        if (choice >= 0) gym().reward(node, power >= neededPowers[choice] ? rates[choice] / 27 : 0);
        const cosim::Action action = gym().decide(
            node, {std::min((power - silence) / 30, 1.0), std::min(curSpeed.length() / 40, 1.0)});
        // The model's own rule is 802.11p's usual 6 Mbit/s.
        if (gym().lastDecision(node) != gym().unseen) choice = action ? action->asInt() : 1;
    }

    static inline std::set<const AirtimeCar*> all;
    std::shared_ptr<Audience> audience;
    /// Of each RSU's latest beacon, in dBm.
    std::map<long, double> rsuPowers;
    int choice = -1;
};

Define_Module(AirtimeRsu);
Define_Module(AirtimeCar);
