// A TCP algorithm whose window an agent sets. Only InetControls.cc includes this.
#pragma once

#include <inet/transportlayer/tcp/Tcp.h>
#include <inet/transportlayer/tcp/flavours/TcpBaseAlg.h>

#include <algorithm>
#include <deque>
#include <optional>
#include <utility>
#include <vector>

namespace cosim::opp {

/// What the control `cwnd` needs of a connection. Windows are in bytes.
class TcpWindow {
public:
    virtual ~TcpWindow() = default;
    virtual double window() const = 0;
    /// With none, the stock algorithm goes on from the present window.
    virtual void setWindow(std::optional<double> bytes) = 0;
    /// From its first data until its FIN is acknowledged.
    virtual bool isSending() const = 0;
    /// The receiver's window, if it is known and more than a segment below `bytes`.
    virtual std::optional<double> offerBelow(double bytes) const = 0;
};

/// The window that an action gave to a Tcp module, kept there for the connections that come later.
class HostWindow final : public omnetpp::cListener {
public:
    static std::optional<double>& of(omnetpp::cModule& tcp)
    {
        // A listener, since that is all that another's module keeps and ends for us.
        static const auto key = omnetpp::cComponent::registerSignal("gymHostWindow");
        if (tcp.getLocalSignalListeners(key).empty()) tcp.subscribe(key, new HostWindow);
        return static_cast<HostWindow*>(tcp.getLocalSignalListeners(key)[0])->bytes_;
    }

private:
    void unsubscribedFrom(omnetpp::cComponent*, omnetpp::simsignal_t) override { delete this; }

    std::optional<double> bytes_;
};

/// Measures one connection from its sender's side, and emits that on the connection's module.
class TcpMeter {
public:
    static constexpr const char* signalNames[] = {"rttSample", "minRtt", "ackedBytes", "lostBytes"};

    void begin(omnetpp::cModule& connection, std::uint32_t firstByte)
    {
        connection_ = &connection;
        sentUpTo_ = ackedUpTo_ = firstByte;
    }

    void sent(std::uint32_t from, std::uint32_t to)
    {
        using namespace inet::tcp;
        if (seqLess(from, sentUpTo_)) {
            emit(LostBytes, (seqLess(to, sentUpTo_) ? to : sentUpTo_) - from);
            // The acknowledgements of all earlier data now wait for this segment.
            bursts_.clear();
        }
        bursts_.push_back({from, to, omnetpp::simTime(), seqLess(from, sentUpTo_)});
        if (seqGreater(to, sentUpTo_)) sentUpTo_ = to;
    }

    /// All bytes before `upTo` have arrived. The newest segment among them has caused the news.
    void acked(std::uint32_t upTo)
    {
        std::optional<Burst> latest;
        while (!bursts_.empty() && inet::tcp::seqLess(bursts_.front().from, upTo)) {
            latest = bursts_.front();
            if (inet::tcp::seqGreater(latest->to, upTo)) break;
            bursts_.pop_front();
        }
        if (!latest) return;
        const double rtt = (omnetpp::simTime() - latest->time).dbl();
        // The acknowledgement may be that of the segment's first copy.
        if (latest->isRepeated && rtt < minRtt_) return;
        minRtt_ = std::min(minRtt_, rtt);
        emit(RttSample, rtt);
        emit(MinRtt, minRtt_);
    }

    /// `upTo` also counts the segments that have arrived behind a gap.
    void delivered(std::uint32_t upTo)
    {
        if (inet::tcp::seqLE(upTo, ackedUpTo_)) return;
        emit(AckedBytes, upTo - std::exchange(ackedUpTo_, upTo));
    }

private:
    enum Signal { RttSample, MinRtt, AckedBytes, LostBytes };

    /// Segments that were sent in one instant.
    struct Burst {
        std::uint32_t from, to;
        omnetpp::simtime_t time;
        bool isRepeated;
    };

    void emit(Signal signal, double value)
    {
        static const auto ids = [] {
            std::vector<omnetpp::simsignal_t> all;
            for (const char* name : signalNames)
                all.push_back(omnetpp::cComponent::registerSignal(name));
            return all;
        }();
        if (connection_->mayHaveListeners(ids[signal])) connection_->emit(ids[signal], value);
    }

    omnetpp::cModule* connection_ = nullptr;
    std::deque<Burst> bursts_;
    std::uint32_t sentUpTo_ = 0, ackedUpTo_ = 0;
    double minRtt_ = INFINITY;
};

/// It is `Stock` until an action comes. From then on `Stock` only finds and repeats lost segments.
template <typename Stock>
class GymTcp : public Stock, public TcpWindow {
public:
    double window() const override { return window_ ? fitted(*window_) : tcb().snd_cwnd; }
    bool isSending() const override { return hasSent_ && !tcb().fin_ack_rcvd; }

    std::optional<double> offerBelow(double bytes) const override
    {
        // The handshake cannot tell of a window above 64 kB.
        if (!hasAck_ || bytes <= largestOffer_ + double(tcb().snd_mss)) return {};
        return largestOffer_;
    }

    void setWindow(std::optional<double> bytes) override
    {
        window_ = bytes;
        if (!bytes || !isOpen_) return;
        const omnetpp::cContextSwitcher switcher(this->conn);
        sendData(false);
    }

    void established(bool active) override
    {
        isOpen_ = true;
        if (!window_) window_ = HostWindow::of(*this->conn->getTcpMain());
        meter_.begin(*this->conn, repeatedUpTo_ = tcb().snd_max);
        Stock::established(active);
    }

    void connectionClosed() override
    {
        isOpen_ = false;
        Stock::connectionClosed();
    }

    void receivedDataAck(std::uint32_t from) override
    {
        if (!isOpen_) return Stock::receivedDataAck(from);
        largestOffer_ = std::max(largestOffer_, tcb().snd_wnd);
        hasAck_ = hasSent_;
        const std::uint32_t acked = tcb().snd_una - from;
        // One segment has filled the gap, and duplicates have told of the others already.
        behindGap_ -= std::min(behindGap_, acked - std::min(acked, tcb().snd_mss));
        if (restart_) *restart_ += std::min(acked, tcb().snd_mss);
        if (!window_) restart_.reset();
        meter_.acked(tcb().snd_una);
        isInNewAck_ = true;
        Stock::receivedDataAck(from);
        isInNewAck_ = false;
        forgetClosedGap();
        measure();
    }

    void receivedDuplicateAck() override
    {
        if (behindGap_ + tcb().snd_mss < unacked()) behindGap_ += tcb().snd_mss;
        Stock::receivedDuplicateAck();
        if (window_) sendData(false);
        measure();
    }

    void dataSent(std::uint32_t from) override
    {
        Stock::dataSent(from);
        hasSent_ = true;
        meter_.sent(from, tcb().snd_nxt);
    }

    void segmentRetransmitted(std::uint32_t from, std::uint32_t to) override
    {
        Stock::segmentRetransmitted(from, to);
        meter_.sent(from, repeatedUpTo_ = to);
    }

    /// That is all that an algorithm hears of a segment that SACK has repeated.
    void restartRexmitTimer() override
    {
        Stock::restartRexmitTimer();
        const std::uint32_t to = tcb().highRxt;
        if (!tcb().sack_enabled || !tcb().lossRecovery || inet::tcp::seqLE(to, repeatedUpTo_))
            return;
        meter_.sent(to - tcb().snd_mss, repeatedUpTo_ = to);
    }

protected:
    /// After a timeout TCP repeats all that is not acknowledged, so it must not do that at once.
    void processRexmitTimer(inet::tcp::TcpEventCode& event) override
    {
        behindGap_ = 0;
        restart_ = tcb().snd_mss;
        Stock::processRexmitTimer(event);
    }

    bool sendData(bool sendCommandInvoked) override
    {
        if (!window_) return Stock::sendData(sendCommandInvoked);
        if (isInNewAck_) forgetClosedGap();
        const auto bytes = static_cast<std::uint32_t>(window());
        if (restart_ >= bytes) restart_.reset();
        tcb().snd_cwnd = restart_.value_or(bytes);
        this->conn->emit(Stock::cwndSignal, tcb().snd_cwnd);
        return this->conn->sendData(tcb().snd_cwnd + behindGap_);
    }

private:
    inet::tcp::TcpBaseAlgStateVariables& tcb() const { return *inet::tcp::TcpBaseAlg::state; }
    std::uint32_t unacked() const { return tcb().snd_max - tcb().snd_una; }

    /// A window above the receiver's would do nothing, and a relative action would get lost there.
    double fitted(double bytes) const
    {
        largestOffer_ = std::max(largestOffer_, tcb().snd_wnd);
        return std::max<double>(std::min<double>(bytes, largestOffer_), tcb().snd_mss);
    }

    void forgetClosedGap()
    {
        if (!tcb().lossRecovery || behindGap_ >= unacked()) behindGap_ = 0;
    }

    void measure()
    {
        if (isOpen_) meter_.delivered(tcb().snd_una + behindGap_);
    }

    TcpMeter meter_;
    std::optional<double> window_;
    /// The window of the slow start after a timeout, until it reaches the agent's.
    std::optional<std::uint32_t> restart_;
    /// Bytes that have left the network, as duplicate acknowledgements tell.
    std::uint32_t behindGap_ = 0;
    std::uint32_t repeatedUpTo_ = 0;
    mutable std::uint32_t largestOffer_ = 0;
    bool isOpen_ = false, hasSent_ = false, hasAck_ = false, isInNewAck_ = false;
};

} // namespace cosim::opp
