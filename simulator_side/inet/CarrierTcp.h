// The TCP connections of one host's carrier. Only InetCarrier.cc includes this.
#pragma once

#include <inet/common/ProtocolTag_m.h>
#include <inet/common/packet/chunk/ByteCountChunk.h>
#include <inet/common/socket/SocketTag_m.h>
#include <inet/networklayer/common/L3AddressTag_m.h>
#include <inet/transportlayer/contract/tcp/TcpSocket.h>
#include <inet/transportlayer/tcp_common/TcpHeader.h>

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>

namespace cosim::opp {

/// Works with INET's own Tcp and with TcpLwip. Call it in the context of the gate's module, and
/// subscribe it to the host's packetReceivedFromUpper.
class CarrierTcp : public omnetpp::cListener {
public:
    /// One end of a transfer.
    struct Connection {
        /// Called with the bytes so far: those that TCP has given to IP, or that have arrived.
        std::function<void(std::uint64_t)> onProgress;
        std::function<void()> onFailure;
        /// The receiver's. It tells the transfers apart, since their bytes have no content.
        int port = -1;
        /// Only a sender has it.
        inet::L3Address target = {};
        std::unique_ptr<inet::TcpSocket> socket = std::make_unique<inet::TcpSocket>();
        std::uint64_t bytes = 0;
        std::uint32_t firstByte = 0;
        bool isListening = false, isDropped = false;
    };
    using Handle = std::shared_ptr<Connection>;

    CarrierTcp(omnetpp::cGate* toTcp, const omnetpp::cModule* tcp, int firstPort, int lastPort)
        : gate_(toTcp), isLwip_(tcp && std::string(tcp->getClassName()) == "inet::tcp::TcpLwip"),
          firstPort_(firstPort), lastPort_(lastPort), nextPort_(firstPort)
    {
    }

    /// It gets a port.
    void listen(const Handle& receiver)
    {
        closeOldListeners();
        if (ports_.size() > static_cast<std::size_t>(lastPort_ - firstPort_)) {
            throw omnetpp::cRuntimeError(
                "Each port from firstPort to lastPort has a transfer; allow more");
        }
        // In turn, so that a late segment of an old transfer finds its port closed.
        do {
            receiver->port = nextPort_;
            nextPort_ = nextPort_ == lastPort_ ? firstPort_ : nextPort_ + 1;
        } while (!ports_.insert(receiver->port).second);
        add(receiver).bind(receiver->port);
        // TcpLwip cannot listen for only one connection.
        receiver->isListening = isLwip_;
        isLwip_ ? receiver->socket->listen() : receiver->socket->listenOnce();
    }

    void send(const Handle& sender, std::uint64_t size)
    {
        senders_[{sender->target, sender->port}] = sender;
        add(sender).connect(sender->target, sender->port);
        const auto bytes = inet::makeShared<inet::ByteCountChunk>(inet::B(size));
        sender->socket->send(new inet::Packet("transfer", bytes));
    }

    /// With no FIN: a busy server would use up INET's 4,000 ports while they wait out TIME_WAIT.
    void drop(const Handle& connection, bool hostIsUp)
    {
        connection->isDropped = true;
        if (!connections_.count(connection->socket->getSocketId())) return;
        // TcpLwip crashes if a listener is closed while a handshake is half done.
        if (connection->isListening)
            return oldListeners_.push_back({omnetpp::simTime(), connection});
        if (isLwip_)
            connection->socket->abort();
        else if (hostIsUp) // Otherwise Tcp clears itself.
            connection->socket->destroy();
        remove(*connection);
    }

    /// Takes what TCP has sent to the carrier.
    void handle(omnetpp::cMessage* message)
    {
        const std::unique_ptr<omnetpp::cMessage> owned(message);
        const auto& tags = omnetpp::check_and_cast<inet::ITaggedObject*>(message)->getTags();
        const auto found = connections_.find(tags.getTag<inet::SocketInd>()->getSocketId());
        if (found == connections_.end()) return;
        const Handle connection = found->second;
        switch (message->getKind()) {
        case inet::TCP_I_AVAILABLE:
            return accept(connection, message);
        case inet::TCP_I_DATA:
            connection->bytes += omnetpp::check_and_cast<inet::Packet*>(message)->getByteLength();
            return connection->onProgress(connection->bytes);
        case inet::TCP_I_CLOSED:
        case inet::TCP_I_CONNECTION_REFUSED:
        case inet::TCP_I_CONNECTION_RESET:
        case inet::TCP_I_TIMED_OUT:
            // After a failed handshake, TcpLwip forgets the listener but never frees its port.
            if (std::exchange(connection->isListening, false))
                connections_.erase(found);
            else if (isLwip_)
                remove(*connection);
            if (!connection->isDropped) connection->onFailure();
        }
    }

protected:
    using cListener::receiveSignal;

    /// Some layer of the host has got a packet from above.
    void receiveSignal(omnetpp::cComponent*, omnetpp::simsignal_t, omnetpp::cObject* object,
                       omnetpp::cObject*) override
    {
        const auto* packet = senders_.empty() ? nullptr : dynamic_cast<inet::Packet*>(object);
        if (!packet) return;
        const auto protocol = packet->findTag<inet::PacketProtocolTag>();
        const auto addresses = packet->findTag<inet::L3AddressReq>();
        if (!protocol || protocol->getProtocol() != &inet::Protocol::tcp || !addresses) return;
        const auto header = packet->peekAtFront<inet::tcp::TcpHeader>();
        const auto found = senders_.find({addresses->getDestAddress(), header->getDestPort()});
        if (found == senders_.end()) return;
        Connection& sender = *found->second;
        if (header->getSynBit()) sender.firstByte = header->getSequenceNo() + 1;
        const auto data = inet::B(packet->getDataLength() - header->getChunkLength()).get();
        const std::uint32_t upTo = header->getSequenceNo() - sender.firstByte + data;
        if (data && upTo > sender.bytes) sender.onProgress(sender.bytes = upTo);
    }

private:
    /// Seconds. By then no SYN is on its way, and TcpLwip has given up any handshake, after 20 s.
    static constexpr double listenerLife = 60;

    inet::TcpSocket& add(const Handle& connection)
    {
        connections_[connection->socket->getSocketId()] = connection;
        connection->socket->setOutputGate(gate_);
        return *connection->socket;
    }

    void remove(const Connection& connection)
    {
        if (connection.target.isUnspecified())
            ports_.erase(connection.port);
        else
            senders_.erase({connection.target, connection.port});
        connections_.erase(connection.socket->getSocketId());
    }

    /// The new connection takes the place of its listener.
    void accept(const Handle& receiver, omnetpp::cMessage* available)
    {
        connections_.erase(receiver->socket->getSocketId());
        receiver->socket->close();
        receiver->socket = std::make_unique<inet::TcpSocket>(available);
        receiver->isListening = false;
        add(receiver).accept(receiver->socket->getSocketId());
        if (receiver->isDropped) drop(receiver, true);
    }

    void closeOldListeners()
    {
        for (; !oldListeners_.empty(); oldListeners_.pop_front()) {
            const auto& [since, listener] = oldListeners_.front();
            if (omnetpp::simTime() - since < listenerLife) return;
            if (!listener->isListening) continue;
            listener->socket->close();
            remove(*listener);
        }
    }

    omnetpp::cGate* const gate_;
    const bool isLwip_;
    const int firstPort_, lastPort_;
    int nextPort_;
    std::set<int> ports_;
    /// By their sockets' ids.
    std::map<int, Handle> connections_;
    std::map<std::pair<inet::L3Address, int>, Handle> senders_;
    /// Those that were dropped while they listened, each with the time of that.
    std::deque<std::pair<omnetpp::simtime_t, Handle>> oldListeners_;
};

} // namespace cosim::opp
