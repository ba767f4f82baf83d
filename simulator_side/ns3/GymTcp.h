// For ready nodes: each TCP connection as node[i].flow[k], with its window and its measurements.
// A program that includes this links ns-3's module internet.
#pragma once

#include <ns3/inet-socket-address.h>
#include <ns3/inet6-socket-address.h>
#include <ns3/ipv4-l3-protocol.h>
#include <ns3/ipv6-l3-protocol.h>
#include <ns3/tcp-congestion-ops.h>
#include <ns3/tcp-header.h>
#include <ns3/tcp-l4-protocol.h>
#include <ns3/tcp-recovery-ops.h>
#include <ns3/tcp-socket-base.h>
#include <ns3/tcp-tx-buffer.h>

#include "cosimbridge/ns3/GymNodes.h"

namespace cosim::ns::tcp {

using ::ns3::Ptr;
using Socket = ::ns3::TcpSocketBase;
using State = ::ns3::TcpSocketState;

/// Takes the place of a socket's congestion control, and keeps the window where it is told to.
class HeldWindow final : public ::ns3::TcpCongestionOps {
public:
    std::string GetName() const override { return "HeldWindow"; }
    std::uint32_t GetSsThresh(Ptr<const State>, std::uint32_t) override { return bytes; }
    bool HasCongControl() const override { return true; }
    Ptr<TcpCongestionOps> Fork() override { return ::ns3::CopyObject<HeldWindow>(this); }

    void CongControl(Ptr<State> state, const ::ns3::TcpRateOps::TcpRateConnection&,
                     const ::ns3::TcpRateOps::TcpRateSample&) override
    {
        hold(*state);
    }

    void hold(State& state) const
    {
        state.m_cWnd = bytes;
        state.m_cWndInfl = bytes;
        state.m_ssThresh = bytes;
        // A socket that paces leaves the rate to us.
        const double rtt = state.m_lastRtt.Get().GetSeconds();
        if (!state.m_pacing || rtt <= 0) return;
        const ::ns3::DataRate rate(std::uint64_t(state.m_pacingCaRatio / 100.0 * 8 * bytes / rtt));
        state.m_pacingRate = std::min(rate, state.m_maxPacingRate);
    }

    std::uint32_t bytes = 0;
};

/// The control cwnd. Until the first action, the socket's own algorithm runs.
class WindowControl final : public Target {
public:
    explicit WindowControl(Socket& socket)
        : socket_(&socket), state_(COSIM_NS3_MEMBER(Socket, socket, m_tcb)),
          algorithm_(COSIM_NS3_MEMBER(Socket, socket, m_congestionControl))
    {
        unit = "B";
        isWhole = true;
        low = state_->m_segmentSize;
        high = std::max<double>(low, socket.GetTxBuffer()->MaxBufferSize());
        aboutLimits = " bytes: from one segment to ns3::TcpSocket::SndBufSize";
        using Bytes = std::uint32_t;
        *widest_ = COSIM_NS3_MEMBER(Socket, socket, m_rWnd);
        const auto onOffer = [widest = widest_](Bytes, Bytes offer) {
            *widest = std::max(*widest, offer);
        };
        socket.TraceConnectWithoutContext("RWND", callbackTo<Bytes, Bytes>({onOffer}));
    }

    void check(std::optional<double> written) override
    {
        written_ = std::max(written_, written.value_or(0));
    }

    /// The SYN has the number 0.
    bool isIdle() const override { return state_->m_highTxMark.Get().GetValue() <= 1; }

    double get() override
    {
        if (own_) return held_->bytes;
        // It is 0 until the connection is open.
        return state_->m_cWnd > 0u ? state_->m_cWnd.Get()
                                   : state_->m_initialCWnd * state_->m_segmentSize;
    }

    void set(double bytes) override
    {
        if (isAboveReceiver(written_)) {
            throw SettingError(textOf(written_) + " bytes would have no effect, since the " +
                               "receiver of " + path + " has a window of " + textOf(*widest_) +
                               "; raise ns3::TcpSocket::RcvBufSize, or choose smaller windows");
        }
        if (!own_) own_ = std::exchange(algorithm_, held_);
        // A relative action would get lost above it.
        held_->bytes = isAboveReceiver(bytes) ? std::max<double>(*widest_, low) : bytes;
        // After a timeout, one segment tests the path. Its acknowledgement brings the window back.
        if (state_->m_congState != State::CA_LOSS) held_->hold(*state_);
    }

    void restore() override
    {
        algorithm_ = std::exchange(own_, nullptr);
        algorithm_->CongestionStateSet(state_, state_->m_congState);
        const bool recovers =
            state_->m_congState == State::CA_RECOVERY || state_->m_congState == State::CA_CWR;
        if (!recovers || algorithm_->HasCongControl()) return;
        // It has missed the start of this recovery.
        COSIM_NS3_MEMBER(Socket, *socket_, m_recoveryOps)
            ->EnterRecovery(state_, 0, std::max(socket_->GetTxBuffer()->BytesInFlight(), 1u), 0);
    }

private:
    bool isAboveReceiver(double bytes) const
    {
        // The handshake cannot tell of a window above 64 kB.
        const bool isKnown = socket_->GetTxBuffer()->HeadSequence().GetValue() > 1;
        return isKnown && bytes > *widest_ + 2.0 * state_->m_segmentSize;
    }

    /// The largest window that the receiver has offered, and the largest that the user has written.
    std::shared_ptr<std::uint32_t> widest_ = std::make_shared<std::uint32_t>();
    double written_ = 0;
    Ptr<Socket> socket_;
    Ptr<State> state_;
    Ptr<::ns3::TcpCongestionOps>& algorithm_;
    Ptr<::ns3::TcpCongestionOps> own_;
    Ptr<HeldWindow> held_ = ::ns3::CreateObject<HeldWindow>();
};

/// Times a socket's segments. ns-3's own samples are in whole milliseconds, as TCP's timestamps
/// are.
class RttMeter {
public:
    static void attach(Socket& socket, std::function<void(double)> onSample)
    {
        using Packet = Ptr<const ::ns3::Packet>;
        const auto meter = std::make_shared<RttMeter>();
        // A flow is known from the moment of its SYN.
        if (!COSIM_NS3_MEMBER(Socket, socket, m_tcb)->m_highTxMark.Get().GetValue())
            meter->sent(Number(0), 1);
        const auto onSend = [meter](Packet data, const ::ns3::TcpHeader& header,
                                    Ptr<const Socket>) {
            const bool isSyn = header.GetFlags() & ::ns3::TcpHeader::SYN;
            if (isSyn || data->GetSize())
                meter->sent(header.GetSequenceNumber(), data->GetSize() + isSyn);
        };
        const auto onReceive = [meter, onSample](Packet, const ::ns3::TcpHeader& header,
                                                 Ptr<const Socket>) {
            if (!(header.GetFlags() & ::ns3::TcpHeader::ACK)) return;
            if (const auto rtt = meter->acknowledged(header.GetAckNumber())) onSample(*rtt);
        };
        using Handler = std::function<void(Packet, const ::ns3::TcpHeader&, Ptr<const Socket>)>;
        socket.TraceConnectWithoutContext("Tx", callbackTo(Handler(onSend)));
        socket.TraceConnectWithoutContext("Rx", callbackTo(Handler(onReceive)));
    }

private:
    using Number = ::ns3::SequenceNumber32;

    struct Segment {
        ::ns3::Time sentAt;
        bool isRepeated;
    };

    void sent(Number start, std::uint32_t size)
    {
        const Number end = start + size;
        const bool isRepeated = !byEnd_.empty() && start < byEnd_.rbegin()->first;
        byEnd_[end] = {::ns3::Simulator::Now(), isRepeated};
    }

    /// Of all that it covers, the segment that was sent last has caused the acknowledgement.
    std::optional<double> acknowledged(Number next)
    {
        std::optional<Segment> last;
        for (; !byEnd_.empty() && byEnd_.begin()->first <= next; byEnd_.erase(byEnd_.begin())) {
            if (!last || byEnd_.begin()->second.sentAt >= last->sentAt)
                last = byEnd_.begin()->second;
        }
        if (!last) return {};
        const double rtt = (::ns3::Simulator::Now() - last->sentAt).GetSeconds();
        // Then it may be the answer to the first copy.
        if (last->isRepeated && rtt < least_) return {};
        least_ = std::min(least_, rtt);
        return rtt;
    }

    /// Those that are on their way.
    std::map<Number, Segment> byEnd_;
    double least_ = INFINITY;
};

/// Tells the tree of each connection when it sends its SYN, and again when it has closed.
class FlowWatcher {
public:
    static void start(const std::shared_ptr<ObjectTree>& tree)
    {
        for (std::uint32_t id = 0; id < ::ns3::NodeList::GetNNodes(); ++id) {
            if (!::ns3::NodeList::GetNode(id)->GetObject<::ns3::TcpL4Protocol>()) continue;
            const FlowWatcher watcher(tree, id);
            watcher.watch<::ns3::Ipv4L3Protocol, ::ns3::Ipv4Header>();
            watcher.watch<::ns3::Ipv6L3Protocol, ::ns3::Ipv6Header>();
            watcher.addNewFlows();
        }
    }

private:
    FlowWatcher(const std::shared_ptr<ObjectTree>& tree, std::uint32_t node)
        : tree_(tree), node_(node)
    {
    }

    static int protocolOf(const ::ns3::Ipv4Header& header) { return header.GetProtocol(); }
    static int protocolOf(const ::ns3::Ipv6Header& header) { return header.GetNextHeader(); }

    /// A socket that only listens has none.
    static bool hasPeer(const Socket& socket)
    {
        using namespace ::ns3;
        Address peer;
        if (socket.GetPeerName(peer) != 0) return false;
        return InetSocketAddress::IsMatchingType(peer)
                   ? InetSocketAddress::ConvertFrom(peer).GetPort()
                   : Inet6SocketAddress::ConvertFrom(peer).GetPort();
    }

    static bool isOver(::ns3::TcpSocket::TcpStates_t state)
    {
        return state == Socket::CLOSED || state == Socket::TIME_WAIT;
    }

    template <typename Ip, typename Header>
    void watch() const
    {
        using Packet = Ptr<const ::ns3::Packet>;
        const auto onSend = [self = *this](const Header& ip, Packet packet, std::uint32_t) {
            // The byte of TCP's header that has the flags.
            constexpr std::uint32_t flags = 13;
            std::uint8_t start[flags + 1] = {};
            if (protocolOf(ip) != ::ns3::TcpL4Protocol::PROT_NUMBER) return;
            packet->CopyData(start, sizeof start);
            if (start[flags] & ::ns3::TcpHeader::SYN) self.addNewFlows();
        };
        if (const auto ip = ::ns3::NodeList::GetNode(node_)->GetObject<Ip>()) {
            ip->TraceConnectWithoutContext(
                "SendOutgoing", callbackTo<const Header&, Packet, std::uint32_t>({onSend}));
        }
    }

    void addNewFlows() const
    {
        const auto tree = tree_.lock();
        if (!tree) return;
        ::ns3::ObjectPtrContainerValue sockets;
        const auto protocol = ::ns3::NodeList::GetNode(node_)->GetObject<::ns3::TcpL4Protocol>();
        protocol->GetAttribute("SocketList", sockets);
        for (auto item = sockets.Begin(); item != sockets.End(); ++item) {
            const auto socket = ::ns3::DynamicCast<Socket>(item->second);
            if (!hasPeer(*socket) ||
                COSIM_NS3_MEMBER(Socket, *socket, m_state) == Socket::TIME_WAIT ||
                !known_->insert(PeekPointer(socket)).second)
                continue;
            using States = ::ns3::TcpSocket::TcpStates_t;
            const auto onChange = [self = *this, flow = PeekPointer(socket)](States, States state) {
                // Later, since the segment that closes it may still have bytes to acknowledge.
                if (isOver(state)) ::ns3::Simulator::ScheduleNow(&remove, self, Ptr<Socket>(flow));
            };
            socket->TraceConnectWithoutContext("State", callbackTo<States, States>({onChange}));
            tree->addFlow(node_, socket);
        }
    }

    static void remove(FlowWatcher self, Ptr<Socket> flow)
    {
        self.known_->erase(PeekPointer(flow));
        if (const auto tree = self.tree_.lock()) tree->removeFlow(self.node_, PeekPointer(flow));
    }

    std::weak_ptr<ObjectTree> tree_;
    std::uint32_t node_;
    std::shared_ptr<std::set<const Socket*>> known_ = std::make_shared<std::set<const Socket*>>();
};

inline void countAcked(Socket& socket, const FeedPtr& feed)
{
    using Number = ::ns3::SequenceNumber32;
    const State* state = PeekPointer(COSIM_NS3_MEMBER(Socket, socket, m_tcb));
    const auto onChange = [feed, state](Number old, Number next) {
        // The SYN and the FIN have numbers too: 0, and the one after the last byte.
        const Number end = std::min(next, state->m_highTxMark.Get());
        if (old.GetValue() && end > old) feed->pass(end - old);
    };
    socket.GetTxBuffer()->TraceConnectWithoutContext("UnackSequence",
                                                     callbackTo<Number, Number>({onChange}));
}

/// TCP takes for lost what it sends again.
inline void countLost(Socket& socket, const FeedPtr& feed)
{
    using Packet = Ptr<const ::ns3::Packet>;
    const State* state = PeekPointer(COSIM_NS3_MEMBER(Socket, socket, m_tcb));
    const auto onSend = [feed, state](Packet data, const ::ns3::TcpHeader& header,
                                      Ptr<const Socket>) {
        if (data->GetSize() && header.GetSequenceNumber() < state->m_highTxMark.Get())
            feed->pass(data->GetSize());
    };
    socket.TraceConnectWithoutContext(
        "Tx", callbackTo<Packet, const ::ns3::TcpHeader&, Ptr<const Socket>>({onSend}));
}

inline void sampleRtt(Socket& socket, const FeedPtr& feed)
{
    RttMeter::attach(socket, [feed](double rtt) { feed->pass(rtt); });
}

inline void followMinRtt(Socket& socket, const FeedPtr& feed)
{
    feed->weighting = Weighting::Held;
    RttMeter::attach(socket, [feed](double rtt) {
        if (!(feed->held <= rtt)) feed->pass(rtt);
    });
}

inline const bool isAdded = [] {
    const auto isSocket = [](::ns3::Object& object) {
        return dynamic_cast<Socket*>(&object) != nullptr;
    };
    const auto addSignal = [&](const char* name, const char* unit,
                               void (*connect)(Socket&, const FeedPtr&)) {
        addedSignals().push_back({name, isSocket, [=](::ns3::Object& object, const FeedPtr& feed) {
                                      feed->unit = unit;
                                      connect(static_cast<Socket&>(object), feed);
                                  }});
    };
    addSignal("rttSample", "s", sampleRtt);
    addSignal("minRtt", "s", followMinRtt);
    addSignal("ackedBytes", "B", countAcked);
    addSignal("lostBytes", "B", countLost);
    controls().push_back({"cwnd", isSocket, [](::ns3::Object& object) {
                              return std::make_shared<WindowControl>(static_cast<Socket&>(object));
                          }});
    using Packet = Ptr<const ::ns3::Packet>;
    TraceTypes::known().addValue<::ns3::SequenceNumber32>();
    TraceTypes::known().addValue<State::TcpCongState_t>();
    TraceTypes::known().addPacket<Packet, const ::ns3::TcpHeader&, Ptr<const Socket>>();
    TraceTypes::known().addPacket<Packet, Ptr<::ns3::Ipv4>, std::uint32_t>();
    ObjectTree::starters().push_back(FlowWatcher::start);
    return true;
}();

} // namespace cosim::ns::tcp
