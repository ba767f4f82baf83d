// Takes each transfer along its way over radios and wires. Only VeinsCarrier.cc includes this.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "cosimbridge/veins/CarrierStations.h"

namespace cosim::opp {

/// The transfers under way. Each crosses the radio at most once.
class CarrierJourneys {
public:
    /// A transfer with its source and destination.
    struct Order {
        Transfer transfer;
        Stop source, destination;
    };

    /// `events` becomes null when nothing runs any more.
    CarrierJourneys(GymModule* const& events, const CarrierStations& stations)
        : events_(events), stations_(stations)
    {
    }

    /// Several are a broadcast. Those that have the same way up to the last radio go together.
    void start(const std::vector<Order>& orders)
    {
        std::vector<std::pair<Way, Ids>> groups;
        for (const auto& [transfer, source, destination] : orders) {
            const Way way = route(source, destination);
            if (way.empty()) {
                gym().lost(transfer);
                continue;
            }
            journeys_.emplace(transfer.id, Journey{transfer, way});
            const Way shared(way.begin(), isMobile(destination) ? way.end() - 1 : way.begin());
            const auto fits = [&](const auto& group) { return group.first == shared; };
            const auto group = std::find_if(groups.begin(), groups.end(), fits);
            if (shared.empty() || group == groups.end())
                groups.push_back({shared, {transfer.id}});
            else
                group->second.push_back(transfer.id);
        }
        for (const auto& group : groups)
            travel(group.second, 0);
    }

    void cancel(std::uint64_t id)
    {
        if (const auto entry = journeys_.extract(id)) entry.mapped().stop();
    }

    /// Hands over those whose RSU no longer answers, if a better one has been heard.
    void review()
    {
        Ids ids;
        for (const auto& [id, journey] : journeys_) {
            if (handover && (journey.failedAt || isFading(journey))) ids.push_back(id);
        }
        for (const std::uint64_t id : ids) {
            if (journeys_.count(id)) findNextRsu(journeys_.at(id));
        }
    }

    /// Whether one waits for an RSU, so that `review` must be called again.
    bool isWaiting() const
    {
        const auto waits = [](const auto& entry) { return entry.second.failedAt.has_value(); };
        return std::any_of(journeys_.begin(), journeys_.end(), waits);
    }

    /// As in VeinsCarrier.ned.
    bool handover = true;
    simtime_t handoverWait;
    double bytesOnWire = 0, handovers = 0;

private:
    using Way = std::vector<Stop>;
    using Ids = std::vector<std::uint64_t>;

    struct Journey {
        Transfer transfer;
        Way way;
        /// Stops the present hop.
        std::function<void()> stop = [] {};
        /// It lasts through handovers, and so does what has arrived.
        std::shared_ptr<RadioHop> radio = {};
        /// Set while its sender has given the RSU up, and it has no other yet.
        std::optional<simtime_t> failedAt = {};
        /// Since a fragment last got through: the RSUs that have failed, and how long it may wait.
        std::set<Stop> tried = {};
        simtime_t waitsUntil = 0;
        std::size_t acknowledgedThen = 0;

        /// The number of the stop at which the radio begins, or else that of the last.
        std::size_t radioHop() const
        {
            const auto found = std::adjacent_find(way.begin(), way.end(), std::logical_and<>());
            return found == way.end() ? way.size() - 1 : found - way.begin();
        }
    };

    static bool isMobile(const Stop& stop) { return stop && !stop->wired; }

    /// From the source to the destination; empty if there is no way. Wires all meet at the server.
    Way route(const Stop& source, const Stop& destination, Stop rsu = {}) const
    {
        if (isMobile(source) && isMobile(destination)) return {source, destination};
        if (!rsu && isMobile(source)) rsu = gateway(*source, destination);
        if (!rsu && isMobile(destination)) rsu = gateway(*destination, source);
        if (!rsu && (isMobile(source) || isMobile(destination))) return {};
        const Stop entry = isMobile(source) ? rsu : source;
        const Stop exit = isMobile(destination) ? rsu : destination;
        Way way = {source, entry, entry == exit ? entry : Stop(), exit, destination};
        way.erase(std::unique(way.begin(), way.end()), way.end());
        return way;
    }

    /// The wired host through which a host without a wire reaches the target, and is reached by it.
    Stop gateway(const Station& mobile, const Stop& target) const
    {
        if (target && mobile.port->heard.count(target->address)) return target;
        const std::vector<Stop> rsus = stations_.rsusOf(mobile);
        // A host that has not been heard may still be in reach.
        return rsus.empty() ? target : rsus[0];
    }

    /// The transfers have come to the stop with this number, unless they have been cancelled.
    void travel(Ids ids, std::size_t hop)
    {
        const auto hasEnded = [this](std::uint64_t id) { return !journeys_.count(id); };
        ids.erase(std::remove_if(ids.begin(), ids.end(), hasEnded), ids.end());
        if (ids.empty()) return;
        const Journey& first = journeys_.at(ids[0]);
        const Stop from = first.way[hop];
        const bool isGone = from && !from->port;
        if (isGone || hop + 1 == first.way.size()) {
            for (const std::uint64_t id : ids)
                end(id, !isGone);
        } else if (hop == first.radioHop()) {
            crossRadio(ids, hop);
        } else {
            crossWire(ids, hop);
        }
    }

    void crossWire(const Ids& ids, std::size_t hop)
    {
        const Journey& first = journeys_.at(ids[0]);
        const Transfer& transfer = first.transfer;
        const bool counts = hop == 0 && first.radioHop() + 1 == first.way.size();
        const auto onPiece = [this, transfer, counts](std::uint64_t bytes, std::uint64_t soFar) {
            bytesOnWire += bytes;
            if (counts) gym().sent(transfer, soFar);
        };
        // The next RSU gets only what the vehicle may still lack.
        const bool isRest = first.radio && hop < first.radioHop();
        const auto load = std::make_shared<CarrierWire::Load>(
            CarrierWire::Load{isRest ? first.radio->bytesLeft() : transfer.size, onPiece,
                              [this, ids, hop] { travel(ids, hop + 1); }});
        const auto riders = std::make_shared<std::size_t>(ids.size());
        for (const std::uint64_t id : ids)
            journeys_.at(id).stop = [load, riders] { load->isStopped = !--*riders; };
        (first.way[hop] ? first.way[hop]->up : first.way[hop + 1]->down)->carry(load);
    }

    void crossRadio(const Ids& ids, std::size_t hop)
    {
        const Stop from = journeys_.at(ids[0]).way[hop];
        std::vector<std::shared_ptr<RadioHop>> radios;
        for (const std::uint64_t id : ids) {
            Journey& journey = journeys_.at(id);
            const Transfer& transfer = journey.transfer;
            if (!journey.radio) journey.radio = from->port->newHop(transfer.size);
            const std::shared_ptr<RadioHop> radio = radios.emplace_back(journey.radio);
            radio->receiver = journey.way[hop + 1]->address;
            radio->onAired = [transfer](std::uint64_t bytes) { gym().sent(transfer, bytes); };
            radio->onSpent = [transfer](double joules) { gym().spent(transfer, joules); };
            // In an event of its own: if a host is being deleted, the master must hear that first.
            radio->onEnd = [this, id, hop](bool arrived) {
                const auto goOn = [this, id, hop, arrived] {
                    arrived ? travel({id}, hop + 1) : fail(id);
                };
                if (events_) events_->schedule(SIMTIME_ZERO, 0, goOn);
            };
            journey.stop = [from, radio] {
                radio->onEnd = nullptr;
                if (from->port) from->port->giveUp(radio);
            };
            // Also the only vehicle at its RSU, or the master takes this for a carrier of copies.
            if (transfer.broadcast) gym().shared(transfer);
        }
        from->port->carry(radios);
    }

    /// Its sender has given up.
    void fail(std::uint64_t id)
    {
        const auto found = journeys_.find(id);
        if (found == journeys_.end()) return;
        Journey& journey = found->second;
        const auto [mobile, rsu] = radioEnds(journey);
        if (!handover || !rsu->wired) return end(id, false);
        const std::size_t acknowledged = journey.radio->acknowledged.count();
        const bool hasMoved = std::exchange(journey.acknowledgedThen, acknowledged) < acknowledged;
        if (hasMoved || journey.tried.empty()) {
            journey.tried.clear();
            journey.waitsUntil = omnetpp::simTime() + handoverWait;
        }
        journey.tried.insert(rsu);
        journey.failedAt = omnetpp::simTime();
        findNextRsu(journey);
    }

    /// The host without a wire first.
    static std::pair<Stop, Stop> radioEnds(const Journey& journey)
    {
        const Stop from = journey.way[journey.radioHop()], to = journey.way[journey.radioHop() + 1];
        return from->wired ? std::pair(to, from) : std::pair(from, to);
    }

    /// Two questions in a row have had no answer from an RSU, or from the vehicle to it.
    static bool isFading(const Journey& journey)
    {
        const auto& radio = journey.radio;
        return radio && radio->onEnd && radio->retries >= 2 && radioEnds(journey).second->wired;
    }

    void findNextRsu(Journey& journey)
    {
        const auto [mobile, rsu] = radioEnds(journey);
        if (!mobile->port) return end(journey.transfer.id, false);
        const auto& heard = mobile->port->heard;
        const auto present = heard.find(rsu->address);
        for (const Stop& other : stations_.rsusOf(*mobile)) {
            const CarrierPort::Reception& news = heard.at(other->address);
            const bool isBetter =
                journey.failedAt ? !journey.tried.count(other) || news.time > *journey.failedAt
                                 : present == heard.end() || news.power > present->second.power;
            if (!isBetter) continue;
            journey.stop();
            journey.failedAt.reset();
            journey.way = route(journey.way.front(), journey.way.back(), other);
            handovers += other != rsu;
            return travel({journey.transfer.id}, 0);
        }
        if (journey.failedAt && omnetpp::simTime() >= journey.waitsUntil)
            end(journey.transfer.id, false);
    }

    void end(std::uint64_t id, bool delivered)
    {
        if (const auto entry = journeys_.extract(id)) {
            const Transfer& transfer = entry.mapped().transfer;
            delivered ? gym().delivered(transfer) : gym().lost(transfer);
        }
    }

    GymModule* const& events_;
    const CarrierStations& stations_;
    std::map<std::uint64_t, Journey> journeys_;
};

} // namespace cosim::opp
