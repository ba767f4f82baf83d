// Cmdenv, like many programs, only sets a flag on SIGTERM and SIGINT, and reads it between events.
// A wait for the master would thus outlast both, unless it hears of them too.
#pragma once

namespace cosim {

/// While it lives, it notices both signals on their way to the program's own handlers. A signal
/// that is ignored, or has its default action, is left alone.
class SignalWatch {
public:
    SignalWatch();
    ~SignalWatch();
    SignalWatch(const SignalWatch&) = delete;
    SignalWatch& operator=(const SignalWatch&) = delete;

    /// Throws Interrupted if one has come.
    void check() const;

private:
    unsigned before_;
};

} // namespace cosim
