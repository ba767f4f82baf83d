// Nodes for the SocketCarrier. Links carry 1 Mbit/s and take 10 ms:
//
//     n[0] -- router -- cloud
//     n[1] ---'   '---- fading, which hears nothing from 1.2 s on
//
// "island" has an address that no route leads to, and "bare" has none.
#include <ns3/error-model.h>
#include <ns3/internet-stack-helper.h>
#include <ns3/ipv4-address-helper.h>
#include <ns3/ipv4-global-routing-helper.h>
#include <ns3/point-to-point-helper.h>
#include <ns3/pointer.h>
#include <ns3/string.h>

#include "cosimbridge/ns3/SocketCarrier.h"

using namespace ns3;

namespace {

Ptr<Node> named(const std::string& name)
{
    const Ptr<Node> node = CreateObject<Node>();
    Names::Add(name, node);
    if (name != "bare") InternetStackHelper().Install(node);
    return node;
}

void decide(cosim::ns::GymConnection* gym)
{
    for (const char* node : {"n[0]", "n[1]"}) {
        const cosim::Action action = gym->decide(node, 0);
        gym->reward(node, action ? action->asInt() : 0);
    }
    Simulator::Schedule(Seconds(0.25), &decide, gym);
}

} // namespace

int main()
{
    cosim::ns::GymConnection gym;
    cosim::ns::SocketCarrier carrier(gym, Seconds(4));

    PointToPointHelper link;
    link.SetDeviceAttribute("DataRate", StringValue("1Mbps"));
    link.SetChannelAttribute("Delay", StringValue("10ms"));
    Ipv4AddressHelper addresses("10.0.0.0", "255.255.255.0");
    const auto join = [&](Ptr<Node> a, Ptr<Node> b) {
        const NetDeviceContainer ends = link.Install(a, b);
        addresses.Assign(ends);
        addresses.NewNetwork();
        return ends.Get(0);
    };
    const Ptr<Node> router = named("router");
    for (const char* name : {"n[0]", "n[1]", "cloud"})
        join(named(name), router);
    const auto noise = CreateObject<RateErrorModel>();
    join(named("fading"), router)->SetAttribute("ReceiveErrorModel", PointerValue(noise));
    Simulator::Schedule(Seconds(1.2), &RateErrorModel::SetRate, noise, 1);
    join(named("island"), named("shore"));
    named("bare");
    Ipv4GlobalRoutingHelper::PopulateRoutingTables();

    gym.declare("n[0..1]", cosim::Space::discrete(1), cosim::Space::discrete(2));
    Simulator::ScheduleNow(&decide, &gym);
    Simulator::Stop(Seconds(10));
    Simulator::Run();
    Simulator::Destroy();
}
