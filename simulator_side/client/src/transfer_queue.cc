#include "transfer_queue.h"

#include <algorithm>

#include "codec.h"
#include "numbers.h"

namespace cosim {

namespace {

constexpr std::size_t maxNeighbours = 10000;

} // namespace

void TransferQueue::setNeighbours(const std::string& node, const std::vector<std::string>& others)
{
    if (others.size() > maxNeighbours)
        throw Misfit("a node has at most 10,000 neighbours, not " + std::to_string(others.size()));
    checkId(node);
    for (const std::string& other : others)
        checkId(other);
    if (!granted) return;
    neighbours_[node] = others;
    named_.insert(node);
    named_.insert(others.begin(), others.end());
}

void TransferQueue::writeNeighbours(Outbox& out)
{
    for (const auto& [node, others] : neighbours_) {
        pb::Neighbours& entry = *out.network().add_neighbours();
        entry.set_node(node);
        for (const std::string& other : others)
            entry.add_others(other);
    }
    neighbours_.clear();
}

void TransferQueue::read(const pb::Reply::Network& network)
{
    wakeAt = network.has_wake_at() ? Seconds(network.wake_at()) : Seconds();
    for (const pb::Transfer& t : network.transfers()) {
        waiting_.push_back({t.id(), t.source(), t.destination(), t.size(), t.kind()});
        named_.insert({t.source(), t.destination()});
    }
}

bool TransferQueue::forget(const std::string& node)
{
    if (!named_.erase(node)) return false;
    const auto needsIt = [&](const Transfer& t) {
        return t.source == node || t.destination == node;
    };
    waiting_.erase(std::remove_if(waiting_.begin(), waiting_.end(), needsIt), waiting_.end());
    return true;
}

void TransferQueue::close()
{
    waiting_.clear();
    wakeAt.reset();
}

void TransferQueue::handTo(const TransferHandler& handler)
{
    if (waiting_.empty() || handling_ || !handler) return;
    handling_ = true;
    try {
        while (!waiting_.empty()) {
            const Transfer transfer = std::move(waiting_.front());
            waiting_.pop_front();
            handler(transfer);
        }
    } catch (...) {
        handling_ = false;
        throw;
    }
    handling_ = false;
}

} // namespace cosim
