// Moves bytes over one direction of a wire. Only VeinsCarrier.cc includes this.
#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <memory>

#include "cosimbridge/omnetpp/GymConnection.h"

namespace cosim::opp {

/// Sends one load after another, and loses none. It sends in pieces, so that a load can be stopped.
class CarrierWire : public std::enable_shared_from_this<CarrierWire> {
public:
    struct Load {
        std::uint64_t size;
        /// Called as a piece begins, with its bytes and with all so far.
        std::function<void(std::uint64_t, std::uint64_t)> onPiece;
        std::function<void()> onArrival;
        std::uint64_t sent = 0;
        bool isStopped = false;
    };

    /// The rate is in bits a second.
    CarrierWire(GymModule& events, double rate, omnetpp::simtime_t delay)
        : events_(events), rate_(rate), delay_(delay)
    {
    }

    void carry(std::shared_ptr<Load> load)
    {
        loads_.push_back(std::move(load));
        if (loads_.size() == 1) advance();
    }

private:
    static constexpr double pieceSeconds = 1e-3, leastPiece = 100;

    /// The wire is free.
    void advance()
    {
        for (; !loads_.empty(); loads_.pop_front()) {
            const std::shared_ptr<Load> load = loads_.front();
            if (load->isStopped) continue;
            if (load->sent < load->size) return sendPiece(*load);
            events_.schedule(delay_, 0, load->onArrival);
        }
    }

    void sendPiece(Load& load)
    {
        const auto most =
            static_cast<std::uint64_t>(std::max(pieceSeconds * rate_ / 8, leastPiece));
        const std::uint64_t piece = std::min(most, load.size - load.sent);
        load.sent += piece;
        load.onPiece(piece, load.sent);
        events_.schedule(8.0 * piece / rate_, 0, [self = shared_from_this()] { self->advance(); });
    }

    GymModule& events_;
    const double rate_;
    const omnetpp::simtime_t delay_;
    std::deque<std::shared_ptr<Load>> loads_;
};

} // namespace cosim::opp
