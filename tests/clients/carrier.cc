// Nodes for the SocketCarrier. Links carry 1 Mbit/s and take 10 ms:
//
//     n[0] -- router -- cloud
//     n[1] ---'   '---- fading, which hears nothing from 1.2 s on
//
// "island" has an address that no route leads to, and "bare" has none. With LOSSY set, the router
// fails to read one packet in twenty from n[1].
#include <ns3/error-model.h>
#include <ns3/internet-stack-helper.h>
#include <ns3/ipv4-address-helper.h>
#include <ns3/ipv4-global-routing-helper.h>
#include <ns3/object-vector.h>
#include <ns3/point-to-point-helper.h>
#include <ns3/pointer.h>
#include <ns3/ppp-header.h>
#include <ns3/string.h>
#include <ns3/tcp-l4-protocol.h>

#include <set>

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

/// What a node puts on its link: TCP's data, and how much of that it has not sent before.
void watch(cosim::ns::GymConnection* gym, std::string node, Ptr<const Packet> frame)
{
    static std::set<std::tuple<std::string, int, std::uint32_t>> seen;
    const Ptr<Packet> rest = frame->Copy();
    PppHeader ppp;
    Ipv4Header ip;
    TcpHeader tcp;
    for (Header* header : std::initializer_list<Header*>{&ppp, &ip, &tcp})
        rest->RemoveHeader(*header);
    int fresh = 0;
    for (std::uint32_t i = 0; i < rest->GetSize(); ++i)
        fresh +=
            seen.emplace(node, tcp.GetSourcePort(), tcp.GetSequenceNumber().GetValue() + i).second;
    gym->metric("new data", fresh, node);
    gym->metric("all data", rest->GetSize(), node);
    if (rest->GetSize()) gym->metric("data at", Simulator::Now().GetSeconds(), node);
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
    for (const std::string name : {"n[0]", "n[1]", "cloud"}) {
        join(named(name), router)
            ->TraceConnectWithoutContext("PhyTxBegin", MakeBoundCallback(&watch, &gym, name));
    }
    const auto errors = CreateObject<RateErrorModel>();
    errors->SetUnit(RateErrorModel::ERROR_UNIT_PACKET);
    errors->SetRate(std::getenv("LOSSY") ? 0.05 : 0);
    router->GetDevice(2)->SetAttribute("ReceiveErrorModel", PointerValue(errors));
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
    for (const char* name : {"n[0]", "n[1]", "cloud"}) {
        ObjectVectorValue sockets;
        Names::Find<Node>(name)->GetObject<TcpL4Protocol>()->GetAttribute("SocketList", sockets);
        gym.metric("sockets", sockets.GetN());
    }
    Simulator::Destroy();
}
