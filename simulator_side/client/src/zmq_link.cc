// The simulator's end of the ZeroMQ link.
#include <zmq.h>

#include <cerrno>
#include <chrono>
#include <cstdint>
#include <cstring>

#include "cosimbridge/errors.h"
#include "link.h"
#include "numbers.h"
#include "signals.h"

namespace cosim {

namespace {

using Handle = std::unique_ptr<void, int (*)(void*)>;

// A signal that another thread takes interrupts nothing here, so no wait is longer than this.
constexpr long pollMilliseconds = 100;

/// Calls again for as long as a signal interrupts it.
template <typename Call>
int persist(Call call)
{
    int result;
    do {
        result = call();
    } while (result < 0 && zmq_errno() == EINTR);
    return result;
}

int endContext(void* context)
{
    return persist([&] { return zmq_ctx_term(context); });
}

class ZmqLink final : public Link {
public:
    ZmqLink(const std::string& address, const std::optional<Keys>& keys,
            std::optional<double> connectTimeout, int type)
        : address_(address), connectTimeout_(connectTimeout), hasKeys_(keys.has_value()),
          socket_(zmq_socket(context_.get(), type), zmq_close)
    {
        check(context_ && socket_ && monitor_ ? 0 : -1);
        set(socket_, ZMQ_LINGER, 0);
        set(monitor_, ZMQ_LINGER, 0);
        set(socket_, ZMQ_IPV6, address.rfind("tcp://[", 0) == 0);
        set(socket_, ZMQ_RECONNECT_IVL, 20);
        // A master's host that vanishes closes nothing, so TCP has to ask: about 25 s in all.
        set(socket_, ZMQ_TCP_KEEPALIVE, 1);
        set(socket_, ZMQ_TCP_KEEPALIVE_IDLE, 10);
        set(socket_, ZMQ_TCP_KEEPALIVE_INTVL, 5);
        set(socket_, ZMQ_TCP_KEEPALIVE_CNT, 3);
        if (keys) {
            if (!zmq_has("curve")) throw UsageError("COSIM_KEY is set, but libzmq has no CURVE");
            setKey(ZMQ_CURVE_SERVERKEY, keys->server);
            setKey(ZMQ_CURVE_PUBLICKEY, keys->own);
            setKey(ZMQ_CURVE_SECRETKEY, keys->secret);
        }
        // ZeroMQ reconnects for ever; only a monitor tells that the master has gone.
        const char* events = "inproc://events";
        const int wanted = ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_DISCONNECTED;
        check(persist([&] { return zmq_socket_monitor(socket_.get(), events, wanted); }));
        check(persist([&] { return zmq_connect(monitor_.get(), events); }));
        check(persist([&] { return zmq_connect(socket_.get(), address.c_str()); }));
    }

    ~ZmqLink() override
    {
        // Else the I/O thread may block for ever on an event that nobody reads.
        zmq_socket_monitor(socket_.get(), nullptr, 0);
    }

    std::string call(const std::string& request) override
    {
        const SignalWatch signals;
        const auto started = std::chrono::steady_clock::now();
        if (!gone_) send(request);
        while (!gone_) {
            zmq_pollitem_t items[] = {{socket_.get(), 0, ZMQ_POLLIN, 0},
                                      {monitor_.get(), 0, ZMQ_POLLIN, 0}};
            if (zmq_poll(items, 2, pollMilliseconds) < 0 && zmq_errno() != EINTR) check(-1);
            if (items[0].revents) {
                connected_ = true;
                return receive(socket_);
            }
            if (items[1].revents) {
                readEvent();
                // Its last reply may be just behind the news of its going.
                if (gone_ && persist([&] { return zmq_poll(items, 1, 50); }) > 0)
                    return receive(socket_);
            }
            signals.check();
            const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - started;
            if (!connected_ && connectTimeout_ && waited.count() > *connectTimeout_) {
                throw ConnectionLost("no master answered at " + address_ + " within " +
                                     show(*connectTimeout_) + " s");
            }
        }
        if (connected_) throw ConnectionLost("the master at " + address_ + " is gone");
        throw ConnectionLost("the master at " + address_ + " hung up in the handshake; " +
                             (hasKeys_ ? "it does not take the keys in COSIM_KEY"
                                       : "if it has keys, name yours in COSIM_KEY"));
    }

private:
    void check(int result) const
    {
        if (result < 0)
            throw ConnectionLost("the link to " + address_ + " failed: " + zmq_strerror(errno));
    }

    void set(const Handle& socket, int option, int value)
    {
        check(zmq_setsockopt(socket.get(), option, &value, sizeof value));
    }

    void setKey(int option, const std::string& key)
    {
        if (zmq_setsockopt(socket_.get(), option, key.c_str(), key.size() + 1) < 0)
            throw UsageError("the file in COSIM_KEY holds a key that is not valid Z85");
    }

    void send(const std::string& data)
    {
        const int sent = persist(
            [&] { return zmq_send(socket_.get(), data.data(), data.size(), ZMQ_DONTWAIT); });
        // With one request at a time no queue is ever full, so ZeroMQ has given the peer up.
        gone_ = sent < 0 && zmq_errno() == EAGAIN;
        if (!gone_) check(sent);
    }

    /// The first frame of the next message.
    std::string receive(const Handle& socket)
    {
        std::string first;
        for (bool more = true, isFirst = true; more; isFirst = false) {
            zmq_msg_t frame;
            zmq_msg_init(&frame);
            check(persist([&] { return zmq_msg_recv(&frame, socket.get(), 0); }));
            if (isFirst)
                first.assign(static_cast<char*>(zmq_msg_data(&frame)), zmq_msg_size(&frame));
            more = zmq_msg_more(&frame);
            zmq_msg_close(&frame);
        }
        return first;
    }

    void readEvent()
    {
        std::uint16_t event = 0;
        std::memcpy(&event, receive(monitor_).data(), sizeof event);
        (event == ZMQ_EVENT_DISCONNECTED ? gone_ : connected_) = true;
    }

    const std::string address_;
    const std::optional<double> connectTimeout_;
    const bool hasKeys_;
    bool connected_ = false, gone_ = false;
    // A context of its own, and last to go: nothing here depends on static objects.
    Handle context_{zmq_ctx_new(), endContext};
    Handle socket_;
    Handle monitor_{zmq_socket(context_.get(), ZMQ_PAIR), zmq_close};
};

} // namespace

std::unique_ptr<Link> openZmqLink(const std::string& address, const std::optional<Keys>& keys,
                                  std::optional<double> connectTimeout)
{
    return std::make_unique<ZmqLink>(address, keys, connectTimeout, ZMQ_DEALER);
}

std::unique_ptr<Link> openRequestLink(const std::string& address)
{
    return std::make_unique<ZmqLink>(address, std::nullopt, std::nullopt, ZMQ_REQ);
}

} // namespace cosim
