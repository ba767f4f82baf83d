// Everything that cosimbridge throws on purpose.
#pragma once

#include <stdexcept>

namespace cosim {

/// The base of all errors.
struct Error : std::runtime_error {
    using std::runtime_error::runtime_error;
};

/// A value does not fit its space, or a rule was broken. The master knows, and the episode is over.
struct ProtocolError : Error {
    using Error::Error;
};

/// A call cannot work with these arguments, or at this moment.
struct UsageError : Error {
    using Error::Error;
};

/// The master is gone, or never answered.
struct ConnectionLost : Error {
    using Error::Error;
};

/// SIGTERM or SIGINT came during a wait for the master. The program's own handler has run.
struct Interrupted : Error {
    using Error::Error;
};

/// No agent plays any more. It is no error: `episode` and `episodes` catch it and end in order.
struct EpisodeStopped : std::exception {
    const char* what() const noexcept override { return "the master has stopped the episode"; }
};

} // namespace cosim
