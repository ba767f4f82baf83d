// The control `cwnd`, of one TCP connection or of all in a host. Only InetControls.cc includes
// this.
#pragma once

#include <inet/transportlayer/tcp/flavours/DcTcp.h>
#include <inet/transportlayer/tcp/flavours/TcpNewReno.h>
#include <inet/transportlayer/tcp/flavours/TcpReno.h>
#include <inet/transportlayer/tcp/flavours/TcpTahoe.h>
#include <inet/transportlayer/tcp/flavours/TcpVegas.h>
#include <inet/transportlayer/tcp/flavours/TcpWestwood.h>

#include <string>
#include <vector>

#include "GymTcp.h"
#include "cosimbridge/omnetpp/GymControls.h"

// In no namespace, so that tcpAlgorithmClass finds them by these names.
#define COSIM_WRAP_TCP(Name)                                                                       \
    class Gym##Name final : public cosim::opp::GymTcp<inet::tcp::Name> {};                         \
    Register_Class(Gym##Name)

COSIM_WRAP_TCP(TcpReno);
COSIM_WRAP_TCP(TcpNewReno);
COSIM_WRAP_TCP(TcpTahoe);
COSIM_WRAP_TCP(TcpVegas);
COSIM_WRAP_TCP(TcpWestwood);
COSIM_WRAP_TCP(DcTcp);

namespace cosim::opp {

/// The module itself, or the one around a connection. Null for any other module.
inline omnetpp::cModule* tcpAt(omnetpp::cModule& module)
{
    const bool isConnection = dynamic_cast<inet::tcp::TcpConnection*>(&module);
    return dynamic_cast<inet::tcp::Tcp*>(isConnection ? module.getParentModule() : &module);
}

inline bool hasGymTcp(omnetpp::cModule& module)
{
    omnetpp::cModule* tcp = tcpAt(module);
    return tcp && tcp->par("tcpAlgorithmClass").stdstringValue().rfind("Gym", 0) == 0;
}

/// Of the connection itself, or of all in a Tcp module. One that is not open yet has none.
inline std::vector<TcpWindow*> windowsAt(omnetpp::cModule& module)
{
    std::vector<omnetpp::cModule*> modules = {&module};
    for (omnetpp::cModule::SubmoduleIterator it(&module); !it.end(); ++it)
        modules.push_back(*it);
    std::vector<TcpWindow*> found;
    for (omnetpp::cModule* each : modules) {
        auto* connection = dynamic_cast<inet::tcp::TcpConnection*>(each);
        if (!connection || !connection->getTcpAlgorithm()) continue;
        found.push_back(dynamic_cast<TcpWindow*>(connection->getTcpAlgorithm()));
        if (found.back()) continue;
        throw omnetpp::cRuntimeError(
            "The application of %s has chosen %s, which has no control cwnd",
            each->getFullPath().c_str(), connection->getTcpAlgorithm()->getClassName());
    }
    return found;
}

/// The mean over the connections that send. One that has ended stays for minutes, in TIME_WAIT.
inline double meanWindow(omnetpp::cModule& module)
{
    double sum = 0, count = 0;
    for (const TcpWindow* connection : windowsAt(module)) {
        if (!connection->isSending()) continue;
        sum += connection->window();
        count += 1;
    }
    if (count) return sum / count;
    // A relative action must not build up a window before there is a flow to show its effect.
    return tcpAt(module)->par("mss").intValue();
}

inline void setWindows(omnetpp::cModule& module, std::optional<double> bytes)
{
    if (tcpAt(module) == &module) HostWindow::of(module) = bytes;
    for (TcpWindow* connection : windowsAt(module))
        connection->setWindow(bytes);
}

inline void checkReceivers(omnetpp::cModule& module, double bytes)
{
    for (const TcpWindow* connection : windowsAt(module)) {
        const auto offer = connection->offerBelow(bytes);
        if (!offer || !connection->isSending()) continue;
        throw omnetpp::cRuntimeError(
            "%.0f bytes would have no effect, since a receiver of %s has a window of %.0f; raise "
            "its advertisedWindow (above 65535, with windowScalingSupport at both ends), or choose "
            "smaller windows",
            bytes, module.getFullPath().c_str(), *offer);
    }
}

inline void addTcpControls()
{
    using omnetpp::cModule;
    Control control = {"cwnd",
                       "B",
                       meanWindow,
                       setWindows,
                       "The congestion window. It needs a tcpAlgorithmClass such as GymTcpNewReno",
                       0};
    control.isOffered = [](cModule& module) { return tcpAt(module) != nullptr; };
    control.allowed = [](cModule& module) {
        if (hasGymTcp(module)) return std::vector<double>();
        throw omnetpp::cRuntimeError(
            "cwnd needs a TCP algorithm that lets an agent set it; set the tcpAlgorithmClass of %s "
            "to \"GymTcpReno\", \"GymTcpNewReno\", \"GymTcpTahoe\", \"GymTcpVegas\", "
            "\"GymTcpWestwood\" or \"GymDcTcp\"",
            tcpAt(module)->getFullPath().c_str());
    };
    control.keep = [](cModule& module) { return [&module] { setWindows(module, {}); }; };
    control.checkHighest = checkReceivers;
    addControl(control);
    for (const char* name : TcpMeter::signalNames)
        addedSignals().push_back({name, hasGymTcp});
}

EXECUTE_ON_STARTUP(addTcpControls());

} // namespace cosim::opp
