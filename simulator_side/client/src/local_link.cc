// The simulator's end of the local link: a Unix socket, with each message after its length.
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <cstring>

#include "cosimbridge/errors.h"
#include "link.h"
#include "numbers.h"
#include "signals.h"

#ifndef MSG_NOSIGNAL
#define MSG_NOSIGNAL 0
#endif

namespace cosim {

namespace {

using Clock = std::chrono::steady_clock;

// Waking a process costs more than a step, so a wait begins by spinning. A spin in vain outweighs
// `penalty` that paid; with no credit left, some waits go without. Those double for as long as
// spinning goes on failing: beside a busy process, each try in vain costs a whole time slice.
constexpr std::chrono::microseconds spinTime(400);
constexpr int penalty = 4, mostCredit = 32, leastRest = 64, mostRest = 4096;
// A signal that another thread takes interrupts nothing here, so no wait is longer than this.
constexpr int pollMilliseconds = 100;
constexpr std::size_t header = sizeof(std::uint32_t);

class LocalLink final : public Link {
public:
    LocalLink(int fd, std::string path) : fd_(fd), path_(std::move(path)) {}
    ~LocalLink() override { ::close(fd_); }

    std::string call(const std::string& request) override
    {
        const auto length = static_cast<std::uint32_t>(request.size());
        frame_.assign(reinterpret_cast<const char*>(&length), header).append(request);
        for (std::size_t at = 0; at < frame_.size();) {
            const ssize_t sent = ::send(fd_, &frame_[at], frame_.size() - at, MSG_NOSIGNAL);
            if (sent >= 0)
                at += static_cast<std::size_t>(sent);
            else if (errno == EAGAIN || errno == EINTR)
                sleep(POLLOUT);
            else
                lose();
        }
        if (!spin()) sleep(POLLIN);
        while (inbox_.size() < header || inbox_.size() < header + replyLength()) {
            if (!read()) sleep(POLLIN);
        }
        std::string reply = inbox_.substr(header, replyLength());
        inbox_.erase(0, header + reply.size());
        return reply;
    }

private:
    std::size_t replyLength() const
    {
        std::uint32_t length;
        std::memcpy(&length, inbox_.data(), header);
        if (length > maxMessageBytes)
            throw ProtocolError("the master's reply has more than 64 MiB");
        return length;
    }

    bool read()
    {
        const ssize_t count = ::recv(fd_, chunk_, sizeof chunk_, 0);
        if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) lose();
        if (count > 0) inbox_.append(chunk_, static_cast<std::size_t>(count));
        return count > 0;
    }

    /// A yield takes longer than a read, so there are several reads to each.
    bool readSoon()
    {
        for (int tries = 0; tries < 6; ++tries) {
            if (read()) return true;
        }
        return false;
    }

    bool spin()
    {
        if (!inbox_.empty()) return true;
        if (!maySpin_) return false;
        if (resting_) {
            --resting_;
            return false;
        }
        const Clock::time_point end = Clock::now() + spinTime;
        // The master may well be waiting for this very core.
        for (sched_yield(); Clock::now() < end; sched_yield()) {
            if (!readSoon()) continue;
            if (credit_ < mostCredit)
                ++credit_;
            else
                rest_ = leastRest;
            return true;
        }
        credit_ -= penalty;
        if (credit_ < 0) {
            credit_ = penalty;
            resting_ = rest_;
            rest_ = std::min(2 * rest_, mostRest);
        }
        return false;
    }

    /// Watching for signals costs system calls, so it begins only when the wait turns out long.
    void sleep(short event) const
    {
        const SignalWatch signals;
        pollfd item = {fd_, event, 0};
        while (::poll(&item, 1, pollMilliseconds) <= 0)
            signals.check();
    }

    [[noreturn]] void lose() const { throw ConnectionLost("the master at " + path_ + " is gone"); }

    const int fd_;
    const std::string path_;
    const bool maySpin_ = environment("COSIM_SPIN") != "0";
    int credit_ = mostCredit, resting_ = 0, rest_ = leastRest;
    std::string frame_, inbox_;
    char chunk_[1 << 16];
};

} // namespace

std::unique_ptr<Link> openLocalLink(const std::string& path)
{
    sockaddr_un address = {};
    address.sun_family = AF_UNIX;
    if (path.empty() || path.size() >= sizeof address.sun_path) return nullptr;
    path.copy(address.sun_path, path.size());
    const int fd = ::socket(AF_UNIX, SOCK_STREAM, 0);
    if (fd < 0) return nullptr;
    auto link = std::make_unique<LocalLink>(fd, path);
#ifdef SO_NOSIGPIPE
    const int on = 1;
    setsockopt(fd, SOL_SOCKET, SO_NOSIGPIPE, &on, sizeof on);
#endif
    // A child such as SUMO must not keep the connection open after the simulator has died.
    if (fcntl(fd, F_SETFD, FD_CLOEXEC) < 0 || fcntl(fd, F_SETFL, O_NONBLOCK) < 0 ||
        ::connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0)
        return nullptr;
    return link;
}

} // namespace cosim
