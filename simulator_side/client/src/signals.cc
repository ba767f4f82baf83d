#include "signals.h"

#include <signal.h>

#include <atomic>
#include <mutex>

#include "cosimbridge/errors.h"

namespace cosim {

namespace {

struct Watched {
    int number;
    bool wrapped;
    struct sigaction original;
};

// All of these are initialised before any code runs, and have nothing to destroy.
Watched watched[] = {{SIGTERM, false, {}}, {SIGINT, false, {}}};
std::atomic<unsigned> arrivals{0};
std::mutex mutex;
int watches = 0;

void notice(int number, siginfo_t* details, void* context)
{
    ++arrivals;
    const struct sigaction& original = watched[number == SIGINT].original;
    if (original.sa_flags & SA_SIGINFO)
        original.sa_sigaction(number, details, context);
    else
        original.sa_handler(number);
}

} // namespace

SignalWatch::SignalWatch() : before_(arrivals)
{
    const std::lock_guard<std::mutex> lock(mutex);
    if (watches++) return;
    for (Watched& one : watched) {
        sigaction(one.number, nullptr, &one.original);
        one.wrapped = one.original.sa_handler != SIG_DFL && one.original.sa_handler != SIG_IGN;
        if (!one.wrapped) continue;
        struct sigaction wrapper = one.original;
        wrapper.sa_flags |= SA_SIGINFO;
        wrapper.sa_sigaction = notice;
        sigaction(one.number, &wrapper, nullptr);
    }
}

SignalWatch::~SignalWatch()
{
    const std::lock_guard<std::mutex> lock(mutex);
    if (--watches) return;
    for (const Watched& one : watched) {
        if (!one.wrapped) continue;
        struct sigaction found;
        sigaction(one.number, &one.original, &found);
        // What a handler or another thread has installed meanwhile must stay.
        if (found.sa_sigaction != notice) sigaction(one.number, &found, nullptr);
    }
}

void SignalWatch::check() const
{
    if (arrivals != before_)
        throw Interrupted("SIGTERM or SIGINT came while the simulator waited for the master");
}

} // namespace cosim
