// What a simulator keeps of one episode's transfers. What breaks the protocol throws Misfit.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <unordered_set>
#include <vector>

#include "outbox.h"

namespace cosim {

/// The transfers that await the handler, and the neighbours that await the next message.
class TransferQueue {
public:
    /// The master knows transfers.
    bool granted = false;
    Seconds wakeAt;

    bool isHandling() const { return handling_; }
    void setNeighbours(const std::string& node, const std::vector<std::string>& others);
    void writeNeighbours(Outbox& out);
    void read(const pb::Reply::Network& network);
    /// The node leaves. Returns whether the master may know it from here.
    bool forget(const std::string& node);
    /// The episode is stopped or over.
    void close();
    /// Within the handler it does nothing: the call beneath goes on with the queue.
    void handTo(const TransferHandler& handler);

private:
    std::deque<Transfer> waiting_;
    std::map<std::string, std::vector<std::string>> neighbours_;
    /// The master must hear when one of these leaves, even if it has never decided.
    std::unordered_set<std::string> named_;
    bool handling_ = false;
};

} // namespace cosim
