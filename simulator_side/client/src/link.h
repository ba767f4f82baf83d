// The only way to the master. Nothing above this knows of sockets.
#pragma once

#include <memory>
#include <optional>
#include <string>

namespace cosim {

class Link {
public:
    virtual ~Link() = default;
    /// Sends a request and waits for its reply. Throws ConnectionLost or Interrupted.
    virtual std::string call(const std::string& request) = 0;
};

/// Checks the address and the keys, and picks the link. `connectTimeout` is in seconds.
std::unique_ptr<Link> openLink(std::string address, std::optional<double> connectTimeout);

/// CURVE keys in Z85: the simulator's own pair, and the master's public one.
struct Keys {
    std::string own, secret, server;
};

std::unique_ptr<Link> openZmqLink(const std::string& address, const std::optional<Keys>& keys,
                                  std::optional<double> connectTimeout);

/// For a REP socket, such as ns3-gym's. It waits for that without a limit.
std::unique_ptr<Link> openRequestLink(const std::string& address);

/// Empty if no master listens at the path, as when the simulator runs in a container.
std::unique_ptr<Link> openLocalLink(const std::string& path);

/// The variable's value, or "" if it is not set.
std::string environment(const char* name);

} // namespace cosim
