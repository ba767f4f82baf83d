// Finds each transfer's way over radios and wires, and tells the master who is near whom.
#include <climits>

#include "cosimbridge/omnetpp/GymConnection.h"
#include "cosimbridge/omnetpp/GymHosts.h"
#include "veins/veins.h"

// Every model with the Veins layer compiles this file. With an older Veins, it only has no carrier.
#if VEINS_VERSION_MAJOR * 100 + VEINS_VERSION_MINOR >= 503

#include "cosimbridge/veins/CarrierPort.h"
#include "cosimbridge/veins/CarrierWire.h"
#include "veins/base/modules/BaseMobility.h"
#include "veins/modules/mobility/traci/TraCIScenarioManager.h"

using namespace omnetpp;

namespace cosim::opp {

namespace {

const char* const ned =
#include "VeinsCarrier.ned.inc"
    ;

constexpr double surveyInterval = 0.1; // Seconds between two looks at what the hosts have heard.

} // namespace

/// The module behind VeinsCarrier.ned.
class VeinsCarrier : public cSimpleModule, public cListener {
protected:
    using cListener::finish;
    using cListener::receiveSignal;

    void initialize() override;
    void finish() override;
    void receiveSignal(cComponent*, simsignal_t signal, cObject* object, cObject*) override;

private:
    /// A host with a radio. A transfer keeps it after the host has gone.
    struct Station {
        std::string id;
        /// Null once the host has gone.
        CarrierPort* port;
        MacAddress address;
        bool wired;
        /// Its wire, to the server and from it.
        std::shared_ptr<CarrierWire> up, down;
        std::vector<std::string> neighbours = {};
    };
    /// Null is the server.
    using Stop = std::shared_ptr<Station>;

    /// A transfer under way.
    struct Journey {
        Transfer transfer;
        std::vector<Stop> stops;
        /// The hop on which its bytes count as sent: the radio's, or else the first.
        std::size_t counted;
        /// Stops the present hop.
        std::function<void()> stop = {};
    };

    template <typename Number>
    Number checked(const char* name, Number least, Number most) const;
    void readParameters();
    void addStations(cModule& root);
    void removeStations(cModule& root);

    void start(const Transfer& transfer);
    std::optional<Stop> find(const std::string& id) const;
    std::vector<Stop> route(const Stop& source, const Stop& destination) const;
    std::optional<Stop> gateway(const Station& mobile, const Stop& target) const;
    void travel(std::uint64_t id, std::size_t hop);
    void end(std::uint64_t id, bool delivered);

    void keepSurveying();
    void survey();
    std::vector<Stop> heardBy(const Station& station) const;

    GymModule* events_ = nullptr;
    CarrierRadio radio_;
    std::string server_;
    std::vector<cPatternMatcher> wired_;
    double wireRate_ = 0, bytesOnWire_ = 0;
    simtime_t wireDelay_, helloInterval_, neighbourTimeout_, surveyUntil_;
    bool isSurveying_ = false, hasWire_ = false;

    std::map<std::uint64_t, Journey> journeys_;
    std::map<MacAddress, Stop> stations_;
    /// Those that have gone stay, as an empty pointer.
    std::map<std::string, Stop> byId_;
};

EXECUTE_ON_STARTUP(cSimulation::loadNedText("cosimbridge/VeinsCarrier.ned", ned));

Define_Module(CarrierPort);
Define_Module(VeinsCarrier);

void VeinsCarrier::initialize()
{
    readParameters();
    gym().onTransfer([this](const Transfer& transfer) {
        gym().sent(transfer, 0);
        // The handlers may be running while a host is built or deleted.
        events_->schedule(SIMTIME_ZERO, 0, [this, transfer] { start(transfer); });
    });
    gym().onCancel([this](const Transfer& transfer) {
        events_->schedule(SIMTIME_ZERO, 0, [this, id = transfer.id] {
            if (const auto entry = journeys_.extract(id)) entry.mapped().stop();
        });
    });
    cModule& network = *getSystemModule();
    walk(network, [this](cModule& module) {
        if (auto* found = dynamic_cast<GymModule*>(&module)) events_ = found;
        if (&module != this && dynamic_cast<VeinsCarrier*>(&module))
            throw cRuntimeError("The network has two VeinsCarriers; one serves all its hosts");
    });
    radio_.onTraffic = [this] { keepSurveying(); };
    network.subscribe(veins::TraCIScenarioManager::traciModuleAddedSignal, this);
    network.subscribe(veins::BaseMobility::mobilityStateChangedSignal, this);
    network.subscribe(PRE_MODEL_CHANGE, this);
    // By then all MACs have their addresses.
    events_->schedule(SIMTIME_ZERO, SHRT_MIN, [this, &network] { addStations(network); });
}

template <typename Number>
Number VeinsCarrier::checked(const char* name, Number least, Number most) const
{
    const cPar& given = par(name);
    const double value = given.getType() == cPar::DOUBLE ? given.doubleValue() : given.intValue();
    if (!(value >= least && value <= most)) {
        const char* unit = given.getUnit() ? given.getUnit() : "";
        throw cRuntimeError("%s is %g%s, expected %g%s to %g%s", given.getFullPath().c_str(), value,
                            unit, double(least), unit, double(most), unit);
    }
    return static_cast<Number>(value);
}

void VeinsCarrier::readParameters()
{
    const std::string channel = par("radioChannel").stdstringValue();
    if (channel != "control" && channel != "service") {
        throw cRuntimeError("%s is \"%s\", expected \"control\" or \"service\"",
                            par("radioChannel").getFullPath().c_str(), channel.c_str());
    }
    radio_.onServiceChannel = channel == "service";
    radio_.priority = checked("priority", 0, 7);
    radio_.ackPriority = checked("ackPriority", 0, 7);
    radio_.fragmentSize = checked("fragmentSize", 16, 2304); // The most that 802.11 allows.
    radio_.headerSize = checked("headerSize", 1, 1000);
    radio_.window = checked("window", 1, int(ackSpan));
    radio_.retries = checked("retries", 0, 1000);
    radio_.ackTimeout = checked("ackTimeout", 1e-4, 1e3);
    radio_.accessTimeout = checked("accessTimeout", 1e-3, 1e4);
    helloInterval_ = checked("helloInterval", 0.0, 1e4);
    neighbourTimeout_ = checked("neighbourTimeout", surveyInterval, 1e4);
    wireRate_ = checked("wireRate", 1e4, 1e15);
    wireDelay_ = checked("wireDelay", 0.0, 1e4);
    server_ = par("server").stdstringValue();
    for (const std::string& one : cStringTokenizer(par("wired").stringValue(), ", ").asVector())
        wired_.emplace_back(one.c_str(), false, true, true);
}

void VeinsCarrier::finish()
{
    for (const auto& [name, count] : radio_.sent)
        recordScalar(name.c_str(), count);
    recordScalar("bytesOnWire", bytesOnWire_);
}

void VeinsCarrier::receiveSignal(cComponent*, simsignal_t signal, cObject* object, cObject*)
{
    if (signal == veins::BaseMobility::mobilityStateChangedSignal)
        keepSurveying();
    else if (signal == veins::TraCIScenarioManager::traciModuleAddedSignal)
        addStations(*check_and_cast<cModule*>(object));
    else if (const auto* deletion = dynamic_cast<cPreModuleDeleteNotification*>(object))
        removeStations(*deletion->module);
}

void VeinsCarrier::addStations(cModule& root)
{
    std::vector<veins::Mac1609_4*> macs;
    walk(root, [&](cModule& module) {
        if (auto* mac = dynamic_cast<veins::Mac1609_4*>(&module)) macs.push_back(mac);
    });
    for (veins::Mac1609_4* mac : macs) {
        const std::string id = gym().nodeId(&hostOf(*mac));
        Stop& station = byId_[id];
        if (station) continue; // Of several radios, the first is used.
        if (radio_.onServiceChannel && !mac->isChannelSwitchingActive()) {
            throw cRuntimeError("%s is \"service\", so set %s.useServiceChannel = true",
                                par("radioChannel").getFullPath().c_str(),
                                mac->getFullPath().c_str());
        }
        CarrierPort& port = CarrierPort::insertAbove(*mac, radio_);
        const bool wired = std::any_of(wired_.begin(), wired_.end(),
                                       [&](auto& pattern) { return pattern.matches(id.c_str()); });
        hasWire_ |= wired;
        const auto wire = [&] {
            return std::make_shared<CarrierWire>(*events_, wireRate_, wireDelay_);
        };
        station =
            std::make_shared<Station>(Station{id, &port, port.address(), wired, wire(), wire()});
        if (!stations_.emplace(port.address(), station).second)
            throw cRuntimeError("%s has the MAC address of another host", id.c_str());
    }
    keepSurveying();
}

void VeinsCarrier::removeStations(cModule& root)
{
    // Nothing runs any more, and the modules that would be told go in any order.
    if (&root == getSystemModule()) events_ = nullptr;
    walk(root, [this](cModule& module) {
        auto* port = dynamic_cast<CarrierPort*>(&module);
        const auto found = port ? stations_.find(port->address()) : stations_.end();
        if (found == stations_.end()) return;
        port->retire();
        found->second->port = nullptr;
        byId_[found->second->id] = nullptr;
        stations_.erase(found);
    });
}

void VeinsCarrier::start(const Transfer& transfer)
{
    const auto source = find(transfer.source), destination = find(transfer.destination);
    const auto stops = source && destination ? route(*source, *destination) : std::vector<Stop>();
    if (stops.empty()) return gym().lost(transfer);
    const auto radio = std::adjacent_find(stops.begin(), stops.end(), std::logical_and<>());
    const std::size_t counted = radio == stops.end() ? 0 : radio - stops.begin();
    journeys_.emplace(transfer.id, Journey{transfer, stops, counted});
    travel(transfer.id, 0);
}

/// Nothing for a host that has gone.
std::optional<VeinsCarrier::Stop> VeinsCarrier::find(const std::string& id) const
{
    if (const auto found = byId_.find(id); found != byId_.end())
        return found->second ? std::optional(found->second) : std::nullopt;
    if (id != server_) {
        throw cRuntimeError("A transfer names %s, which is neither a host with a Mac1609_4 nor the "
                            "server; %s is \"%s\"",
                            id.c_str(), par("server").getFullPath().c_str(), server_.c_str());
    }
    if (!hasWire_) {
        throw cRuntimeError("No host has a wire to the server %s; %s is \"%s\"", id.c_str(),
                            par("wired").getFullPath().c_str(), par("wired").stringValue());
    }
    return Stop();
}

/// From the source to the destination; empty if there is no way. Wires all meet at the server.
std::vector<VeinsCarrier::Stop> VeinsCarrier::route(const Stop& source,
                                                    const Stop& destination) const
{
    const auto isMobile = [](const Stop& stop) { return stop && !stop->wired; };
    if (isMobile(source) && isMobile(destination)) return {source, destination};
    const auto entry = isMobile(source) ? gateway(*source, destination) : source;
    const auto exit = isMobile(destination) ? gateway(*destination, source) : destination;
    if (!entry || !exit) return {};
    std::vector<Stop> stops = {source, *entry, *entry == *exit ? *entry : Stop(), *exit,
                               destination};
    stops.erase(std::unique(stops.begin(), stops.end()), stops.end());
    return stops;
}

/// The wired host through which a host without a wire reaches the target, and is reached by it.
std::optional<VeinsCarrier::Stop> VeinsCarrier::gateway(const Station& mobile,
                                                        const Stop& target) const
{
    if (target && mobile.port->heard.count(target->address)) return target;
    for (const Stop& other : heardBy(mobile)) {
        if (other->wired) return other;
    }
    // A host that has not been heard may still be in reach.
    return target ? std::optional(target) : std::nullopt;
}

/// The transfer has come to the stop with this number, unless it has been cancelled.
void VeinsCarrier::travel(std::uint64_t id, std::size_t hop)
{
    const auto found = journeys_.find(id);
    if (found == journeys_.end()) return;
    Journey& journey = found->second;
    const Stop from = journey.stops[hop];
    if (from && !from->port) return end(id, false);
    if (hop + 1 == journey.stops.size()) return end(id, true);
    const Stop to = journey.stops[hop + 1];
    const Transfer& transfer = journey.transfer;
    if (from && to) {
        // In an event of its own: if a host is being deleted, the master must hear that first.
        const auto onEnd = [this, id, hop](bool arrived) {
            const auto goOn = [this, id, hop, arrived] {
                arrived ? travel(id, hop + 1) : end(id, false);
            };
            if (events_) events_->schedule(SIMTIME_ZERO, 0, goOn);
        };
        const auto radio = from->port->carry(transfer.size, to->address, onEnd);
        radio->onAired = [transfer](std::uint64_t bytes) { gym().sent(transfer, bytes); };
        journey.stop = [from, radio] {
            if (from->port) from->port->giveUp(radio);
        };
        return;
    }
    const auto onPiece = [this, transfer, counts = hop == journey.counted](std::uint64_t bytes,
                                                                           std::uint64_t soFar) {
        bytesOnWire_ += bytes;
        if (counts) gym().sent(transfer, soFar);
    };
    const auto load = std::make_shared<CarrierWire::Load>(
        CarrierWire::Load{transfer.size, onPiece, [this, id, hop] { travel(id, hop + 1); }});
    journey.stop = [load] { load->isStopped = true; };
    (from ? from->up : to->down)->carry(load);
}

void VeinsCarrier::end(std::uint64_t id, bool delivered)
{
    if (const auto entry = journeys_.extract(id))
        delivered ? gym().delivered(entry.mapped().transfer) : gym().lost(entry.mapped().transfer);
}

/// Surveys stop when no host moves or sends, so that they keep no simulation from ending.
void VeinsCarrier::keepSurveying()
{
    if (!events_) return;
    surveyUntil_ = simTime() + helloInterval_ + neighbourTimeout_;
    if (!std::exchange(isSurveying_, true))
        events_->schedule(surveyInterval, 0, [this] { survey(); });
}

void VeinsCarrier::survey()
{
    for (const auto& [address, station] : stations_) {
        CarrierPort& port = *station->port;
        for (auto it = port.heard.begin(); it != port.heard.end();) {
            const bool isOld = simTime() - it->second.time > neighbourTimeout_;
            it = isOld ? port.heard.erase(it) : std::next(it);
        }
        if (helloInterval_ > 0 && simTime() - port.lastBroadcast() >= helloInterval_)
            port.sendHello(surveyInterval);
        std::vector<std::string> ids;
        for (const Stop& other : heardBy(*station))
            ids.push_back(other->id);
        if (ids == station->neighbours) continue;
        gym().neighbours(station->id, ids);
        station->neighbours = std::move(ids);
    }
    isSurveying_ = simTime() < surveyUntil_;
    if (isSurveying_) events_->schedule(surveyInterval, 0, [this] { survey(); });
}

/// The strongest first.
std::vector<VeinsCarrier::Stop> VeinsCarrier::heardBy(const Station& station) const
{
    std::multimap<double, Stop, std::greater<>> byPower;
    for (const auto& [address, reception] : station.port->heard) {
        if (const auto found = stations_.find(address); found != stations_.end())
            byPower.emplace(reception.power, found->second);
    }
    std::vector<Stop> others;
    for (const auto& entry : byPower)
        others.push_back(entry.second);
    return others;
}

} // namespace cosim::opp

#endif
