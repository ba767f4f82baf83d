// The cases on ns-3.
#include <ns3/command-line.h>
#include <ns3/random-variable-stream.h>

#include "cases.h"
#include "cosimbridge/ns3/GymConnection.h"

namespace {

void run(Task task)
{
    task();
}

} // namespace

int main(int argc, char* argv[])
{
    using ns3::Seconds;
    using ns3::Simulator;
    ns3::CommandLine().Parse(argc, argv);
    cosim::ns::GymConnection gym;
    if (caseName() == "warm-up") gym.setWarmUp(Seconds(2));
    Stage stage{
        gym,
        [](double time, Task task) { Simulator::Schedule(Seconds(time) - ns3::Now(), &run, task); },
        [&gym](auto node, double seen, auto callback, double delay) {
            gym.request(node, {seen}, callback, Seconds(delay));
        },
        [] { return ns3::Now().GetSeconds(); },
        [] { return ns3::CreateObject<ns3::UniformRandomVariable>()->GetValue(); }};
    setUp(stage);
    if (caseName().rfind("after Destroy", 0) == 0) gym.decide("n[0]", {1});
    if (caseName() != "runs dry") Simulator::Stop(Seconds(10));
    Simulator::Run();
    stage.onFinish();
    Simulator::Destroy();
    if (caseName().rfind("after Destroy", 0) != 0) return 0;
    gym.reward("n[0]", 2);
    gym.metric("goodput", 3.5);
    if (caseName() == "after Destroy, exit") std::exit(0);
}
