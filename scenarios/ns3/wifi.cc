// Saturated 802.11a stations send to one receiver. Some have an agent, which sets their contention
// window for each interval, and their data is urgent at times. The others follow the standard, and
// go on and off.
#include <ns3/core-module.h>
#include <ns3/internet-stack-helper.h>
#include <ns3/ipv4-address-helper.h>
#include <ns3/mobility-helper.h>
#include <ns3/neighbor-cache-helper.h>
#include <ns3/network-module.h>
#include <ns3/txop.h>
#include <ns3/wifi-mac-helper.h>
#include <ns3/wifi-mac-queue.h>
#include <ns3/wifi-mac.h>
#include <ns3/wifi-net-device.h>
#include <ns3/yans-wifi-helper.h>

#include <cmath>
#include <deque>

#include "cosimbridge/ns3/GymConnection.h"
#include "cosimbridge/ns3/WifiCarrier.h"

using namespace ns3;

namespace {

constexpr uint32_t frameBytes = 1000, windows[] = {3, 7, 15, 31, 63, 127, 255, 511};
constexpr uint16_t ownTraffic = 1;        // The EtherType, which tells it from transfers.
constexpr double interval = 0.05;         // Seconds between decisions.
constexpr double framesPerInterval = 100; // About what the channel carries.
constexpr double usualFrames = 5;         // A station with fewer has a negative score.

class Station {
public:
    Station(Ptr<NetDevice> own, Address receiver)
        : device(DynamicCast<WifiNetDevice>(own)), sink(receiver)
    {
        device->GetMac()->TraceConnectWithoutContext("AckedMpdu",
                                                     MakeCallback(&Station::onAck, this));
        device->GetRemoteStationManager()->TraceConnectWithoutContext(
            "MacTxDataFailed", MakeCallback(&Station::onFailure, this));
    }

    void refill()
    {
        while (sending && device->GetMac()->GetTxop()->GetWifiMacQueue()->GetNPackets() < 4)
            device->Send(Create<Packet>(frameBytes), sink, ownTraffic);
    }

    /// Without a choice, it doubles its window after each failure, as the standard says.
    void setWindow(const cosim::Action& choice)
    {
        const Ptr<Txop> txop = device->GetMac()->GetTxop();
        txop->SetMinCw(choice ? windows[choice->asInt()] : 15);
        txop->SetMaxCw(choice ? windows[choice->asInt()] : 1023);
        window = txop->GetMinCw();
    }

    /// The logarithm favours fair shares, and each failed frame has wasted everyone's time.
    double score() const
    {
        return (urgent ? 2 : 0.2) * std::log((1 + delivered) / usualFrames) - 0.15 * failed;
    }

    const Ptr<WifiNetDevice> device;
    bool sending = true, urgent = false;
    uint32_t window = 15;
    /// In the present interval.
    double delivered = 0, failed = 0;

private:
    void onAck(Ptr<const WifiMpdu> frame)
    {
        LlcSnapHeader header;
        frame->GetPacket()->PeekHeader(header);
        delivered += header.GetType() == ownTraffic;
        Simulator::ScheduleNow(&Station::refill, this);
    }

    void onFailure(Mac48Address)
    {
        ++failed;
        Simulator::ScheduleNow(&Station::refill, this);
    }

    const Address sink;
};

struct Network {
    cosim::ns::GymConnection& gym;
    uint32_t agents;
    bool selfish;
    std::deque<Station> stations = {};
    Ptr<UniformRandomVariable> dice = CreateObject<UniformRandomVariable>();

    void tick()
    {
        double delivered = 0, failed = 0, senders = 0;
        for (const Station& station : stations) {
            delivered += station.delivered;
            failed += station.failed;
            senders += station.sending;
        }
        if (delivered + failed > 0) {
            gym.metric("throughput", megabits(delivered));
            gym.metric("collisions", failed / (delivered + failed));
        }
        // A small window helps a station and harms the others, so each gets the mean score. The
        // sum of the rewards is the same either way.
        double meanScore = 0;
        for (uint32_t i = 0; i < agents; ++i)
            meanScore += stations[i].score() / agents;
        for (uint32_t i = 0; i < stations.size(); ++i) {
            Station& station = stations[i];
            const double reward = selfish ? station.score() : meanScore;
            bool& changing = i < agents ? station.urgent : station.sending;
            if (dice->GetValue() < 0.05) changing = !changing;
            if (i < agents) decide(station, reward, senders / stations.size());
            station.delivered = station.failed = 0;
            station.refill();
        }
        Simulator::Schedule(Seconds(interval), &Network::tick, this);
    }

    void decide(Station& station, double reward, double crowd)
    {
        const std::string node = gym.nodeId(station.device->GetNode());
        const double tries = station.delivered + station.failed;
        if (!Simulator::Now().IsZero()) {
            gym.reward(node, reward);
            gym.metric("throughput", megabits(station.delivered), node);
            if (tries > 0) gym.metric("collisions", station.failed / tries, node);
        }
        const std::vector<double> seen = {std::min(station.delivered / framesPerInterval, 1.0),
                                          tries > 0 ? station.failed / tries : 0, crowd,
                                          std::log2(station.window + 1) / 10,
                                          station.urgent ? 1.0 : 0.0};
        // All stations ask at the same instant, so they share one round trip.
        gym.request(node, seen, [&station](const cosim::Action& a) { station.setWindow(a); });
    }

    static double megabits(double frames) { return frames * frameBytes * 8 / interval / 1e6; }
};

NetDeviceContainer installWifi(const NodeContainer& nodes)
{
    MobilityHelper mobility;
    mobility.SetPositionAllocator("ns3::GridPositionAllocator", "DeltaX", DoubleValue(0.1),
                                  "DeltaY", DoubleValue(0.1), "GridWidth", UintegerValue(4));
    mobility.Install(nodes);
    YansWifiPhyHelper phy;
    phy.SetChannel(YansWifiChannelHelper::Default().Create());
    WifiMacHelper mac;
    mac.SetType("ns3::AdhocWifiMac");
    WifiHelper wifi;
    wifi.SetStandard(WIFI_STANDARD_80211a);
    wifi.SetRemoteStationManager("ns3::ConstantRateWifiManager", "DataMode",
                                 StringValue("OfdmRate24Mbps"));
    return wifi.Install(phy, mac, nodes);
}

} // namespace

int main(int argc, char* argv[])
{
    double duration = 5;
    uint32_t agents = 4, others = 4;
    bool selfish = false;
    CommandLine arguments;
    arguments.AddValue("duration", "Simulated seconds", duration);
    arguments.AddValue("stations", "Stations with an agent", agents);
    arguments.AddValue("others", "Stations that follow the standard, and go on and off", others);
    arguments.AddValue("selfish", "Reward each station with its own score", selfish);
    arguments.Parse(argc, argv);

    cosim::ns::GymConnection gym;
    NodeContainer nodes;
    nodes.Create(agents + others + 1);
    const NetDeviceContainer devices = installWifi(nodes);
    Network network{gym, agents, selfish};
    for (uint32_t i = 0; i < agents + others; ++i)
        network.stations.emplace_back(devices.Get(i), devices.Get(agents + others)->GetAddress());
    for (uint32_t i = 0; i < agents; ++i) {
        Names::Add("sta[" + std::to_string(i) + "]", nodes.Get(i));
        // A station sees its share of the channel, how many of its frames failed, how many
        // stations are sending, its own window, and whether its data is urgent.
        gym.declare(gym.nodeId(nodes.Get(i)), cosim::Space::box(0, 1, {5}),
                    cosim::Space::discrete(std::size(windows)));
    }

    // For `network = simulator` in [federation]: updates go to the receiver over TCP.
    InternetStackHelper().Install(nodes);
    Ipv4AddressHelper("10.0.0.0", "255.255.0.0").Assign(devices);
    // On this full channel ARP's broadcasts get lost, and each retry would cost a transfer 1 s.
    NeighborCacheHelper().PopulateNeighborCache();
    Names::Add("cloud", nodes.Get(agents + others));
    cosim::ns::WifiCarrier carrier(gym);

    Simulator::ScheduleNow(&Network::tick, &network);
    Simulator::Stop(Seconds(duration + interval / 100));
    Simulator::Run();
    Simulator::Destroy();
}
