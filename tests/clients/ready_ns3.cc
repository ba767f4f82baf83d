// A program that knows of cosimbridge only by its GymNodes. With --stock it has none.
//
// Wired: node[0] -- 20 Mbit/s, 1 ms -- node[1] -- 2 Mbit/s, 19 ms -- node[2]. From 0.25 s, node[0]
// sends to node[2] by TCP, or 10 packets of 100 bytes a second by UDP.
// Wi-Fi: the stations node[1] and node[2] send all that they can to the access point node[0].
#include <cosimbridge/ns3/GymQueueDisc.h>
#include <cosimbridge/ns3/GymTcp.h>
#include <cosimbridge/ns3/GymWifi.h>
#include <ns3/bulk-send-helper.h>
#include <ns3/command-line.h>
#include <ns3/config.h>
#include <ns3/constant-position-mobility-model.h>
#include <ns3/internet-stack-helper.h>
#include <ns3/ipv4-address-helper.h>
#include <ns3/ipv4-global-routing-helper.h>
#include <ns3/on-off-helper.h>
#include <ns3/packet-sink-helper.h>
#include <ns3/point-to-point-helper.h>
#include <ns3/tcp-congestion-ops.h>
#include <ns3/traffic-control-helper.h>
#include <ns3/yans-wifi-helper.h>

#include <fstream>

using namespace ns3;

namespace {

/// A digest of the time and the size of each packet that has arrived.
std::uint64_t digest = 0;

void note(Ptr<const Packet> packet, const Address&)
{
    digest = digest * 31 + Simulator::Now().GetTimeStep() + packet->GetSize();
}

/// ns-3 makes it from its name, so nobody can hand it the connection.
struct CountingReno : TcpNewReno {
    static TypeId GetTypeId()
    {
        static const TypeId type =
            TypeId("CountingReno").SetParent<TcpNewReno>().AddConstructor<CountingReno>();
        return type;
    }

    void PktsAcked(Ptr<TcpSocketState>, std::uint32_t segments, const Time&) override
    {
        cosim::ns::gym().metric("segments", segments);
    }
};

NetDeviceContainer wire(Ptr<Node> from, Ptr<Node> to, const char* rate, const char* delay)
{
    PointToPointHelper link;
    link.SetDeviceAttribute("DataRate", StringValue(rate));
    link.SetChannelAttribute("Delay", StringValue(delay));
    link.SetQueue("ns3::DropTailQueue", "MaxSize", StringValue("1p"));
    const NetDeviceContainer devices = link.Install(from, to);
    TrafficControlHelper control;
    control.SetRootQueueDisc("ns3::FifoQueueDisc", "MaxSize", StringValue("30p"));
    control.Install(devices);
    return devices;
}

NetDeviceContainer radios(const NodeContainer& nodes)
{
    YansWifiPhyHelper phy;
    phy.SetChannel(YansWifiChannelHelper::Default().Create());
    WifiHelper wifi;
    wifi.SetStandard(WIFI_STANDARD_80211a);
    wifi.SetRemoteStationManager("ns3::ConstantRateWifiManager");
    NetDeviceContainer devices;
    for (std::uint32_t i = 0; i < 3; ++i) {
        WifiMacHelper mac;
        mac.SetType(i ? "ns3::StaWifiMac" : "ns3::ApWifiMac", "QosSupported", BooleanValue(true));
        nodes.Get(i)->AggregateObject(CreateObject<ConstantPositionMobilityModel>());
        devices.Add(wifi.Install(phy, mac, nodes.Get(i)));
    }
    return devices;
}

void sendUdp(Ptr<Node> from, const Address& to, const char* rate, std::uint32_t size)
{
    OnOffHelper sender("ns3::UdpSocketFactory", to);
    sender.SetConstantRate(DataRate(rate), size);
    sender.Install(from).Start(Seconds(0.25));
}

} // namespace

int main(int argc, char* argv[])
{
    std::string traffic = "tcp";
    bool stock = false;
    double stop = 4, late = 0;
    std::uint32_t bytes = 0, run = 0;
    CommandLine line;
    line.AddValue("traffic", "tcp, udp or wifi", traffic);
    line.AddValue("stock", "Leaves cosimbridge out", stock);
    line.AddValue("stop", "In seconds; 0 for no time limit", stop);
    line.AddValue("bytes", "Above 0, two flows carry so many, from 0.25 s and 1.25 s", bytes);
    line.AddValue("late", "Above 0, a second UDP sender is made at that time", late);
    line.AddValue("run", "Above 0, it replaces RngRun", run);
    CountingReno::GetTypeId();
    Config::SetDefault("ns3::TcpSocket::SegmentSize", UintegerValue(1000));
    Config::SetDefault("ns3::TcpSocket::DelAckCount", UintegerValue(1));
    line.Parse(argc, argv);
    std::optional<cosim::ns::GymNodes> ready;
    if (!stock) ready.emplace();
    if (run) RngSeedManager::SetRun(run);

    const NodeContainer nodes(3);
    InternetStackHelper().Install(nodes);
    Ipv4AddressHelper addresses("10.0.0.0", "255.255.255.0");
    const bool isWifi = traffic == "wifi";
    if (!isWifi) addresses.Assign(wire(nodes.Get(0), nodes.Get(1), "20Mbps", "1ms"));
    addresses.NewNetwork();
    const auto last = isWifi ? radios(nodes) : wire(nodes.Get(1), nodes.Get(2), "2Mbps", "19ms");
    const InetSocketAddress sink(addresses.Assign(last).GetAddress(!isWifi), 9);
    Ipv4GlobalRoutingHelper::PopulateRoutingTables();

    const char* protocol = traffic == "tcp" ? "ns3::TcpSocketFactory" : "ns3::UdpSocketFactory";
    const auto receiver =
        PacketSinkHelper(protocol, sink).Install(nodes.Get(isWifi ? 0 : 2)).Get(0);
    receiver->TraceConnectWithoutContext("Rx", MakeCallback(&note));
    if (traffic == "udp") sendUdp(nodes.Get(0), sink, "8kbps", 100);
    if (late)
        Simulator::Schedule(Seconds(late), [&] { sendUdp(nodes.Get(0), sink, "8kbps", 100); });
    for (int i = 1; isWifi && i < 3; ++i)
        sendUdp(nodes.Get(i), sink, "6Mbps", 1400);
    for (int i = 0; traffic == "tcp" && i < (bytes ? 2 : 1); ++i) {
        BulkSendHelper sender(protocol, sink);
        sender.SetAttribute("MaxBytes", UintegerValue(bytes));
        sender.Install(nodes.Get(0)).Start(Seconds(0.25 + i));
    }

    if (stop) Simulator::Stop(Seconds(stop));
    Simulator::Run();
    std::ofstream("digest") << digest << ' ' << CreateObject<UniformRandomVariable>()->GetValue();
    Simulator::Destroy();
}
