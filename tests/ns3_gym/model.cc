// A model as people write them for ns3-gym. Each agent is shown a number, and earns 1 by naming it.
#include <ns3/core-module.h>
#include <ns3/opengym-module.h>

using namespace ns3;

namespace {

uint32_t steps = 6;
/// With flows, the observation starts with the number of the flow that asks.
uint32_t flows = 0;

class Guess : public OpenGymEnv {
public:
    Ptr<OpenGymSpace> GetObservationSpace() override
    {
        std::vector<float> low{0, 0}, high{3, 1000};
        if (flows) low.insert(low.begin(), 0), high.insert(high.begin(), flows);
        const std::vector<uint32_t> shape{static_cast<uint32_t>(low.size())};
        return CreateObject<OpenGymBoxSpace>(low, high, shape, TypeNameGet<float>());
    }

    Ptr<OpenGymSpace> GetActionSpace() override { return CreateObject<OpenGymDiscreteSpace>(4); }

    Ptr<OpenGymDataContainer> GetObservation() override
    {
        const auto box = CreateObject<OpenGymBoxContainer<float>>();
        if (flows) box->AddValue(taken_ % flows);
        box->AddValue(shown_ = draw_->GetInteger(0, 3));
        box->AddValue(taken_);
        return box;
    }

    float GetReward() override { return earned_; }
    bool GetGameOver() override { return false; }
    std::string GetExtraInfo() override { return "step " + std::to_string(taken_); }

    bool ExecuteActions(Ptr<OpenGymDataContainer> action) override
    {
        const uint32_t named = DynamicCast<OpenGymDiscreteContainer>(action)->GetValue();
        total += earned_ = named == shown_;
        if (++taken_ < steps) Simulator::Schedule(Seconds(0.5), &Guess::Notify, this);
        return true;
    }

    float total = 0;

private:
    Ptr<UniformRandomVariable> draw_ = CreateObject<UniformRandomVariable>();
    uint32_t shown_ = 0, taken_ = 0;
    float earned_ = 0;
};

// The other style: free functions as callbacks. It shows each action as the next observation.
Ptr<OpenGymDataContainer> echoed;

Ptr<OpenGymSpace> nestedSpace()
{
    const std::vector<uint32_t> shape{2};
    const auto pair = CreateObject<OpenGymTupleSpace>();
    pair->Add(CreateObject<OpenGymDiscreteSpace>(5));
    pair->Add(CreateObject<OpenGymBoxSpace>(-9, 9, shape, TypeNameGet<int32_t>()));
    const auto all = CreateObject<OpenGymDictSpace>();
    all->Add("pair", pair);
    all->Add("count", CreateObject<OpenGymBoxSpace>(0, 9, shape, TypeNameGet<uint32_t>()));
    all->Add("share", CreateObject<OpenGymBoxSpace>(0, 1, shape, TypeNameGet<float>()));
    return all;
}

Ptr<OpenGymDataContainer> lastAction()
{
    return echoed;
}

bool keep(Ptr<OpenGymDataContainer> action)
{
    const auto all = DynamicCast<OpenGymDictContainer>(echoed = action);
    const auto pair = DynamicCast<OpenGymTupleContainer>(all->Get("pair"));
    NS_ABORT_UNLESS(DynamicCast<OpenGymBoxContainer<int32_t>>(pair->Get(1)));
    NS_ABORT_UNLESS(DynamicCast<OpenGymBoxContainer<uint32_t>>(all->Get("count")));
    NS_ABORT_UNLESS(DynamicCast<OpenGymBoxContainer<float>>(all->Get("share")));
    return true;
}

bool hasEchoed()
{
    return bool(echoed);
}

void echo(uint32_t port)
{
    const auto gym = OpenGymInterface::Get(port);
    gym->SetGetObservationSpaceCb(MakeCallback(&nestedSpace));
    gym->SetGetActionSpaceCb(MakeCallback(&nestedSpace));
    gym->SetGetObservationCb(MakeCallback(&lastAction));
    gym->SetExecuteActionsCb(MakeCallback(&keep));
    gym->SetGetGameOverCb(MakeCallback(&hasEchoed));
    gym->NotifyCurrentState();
    gym->NotifyCurrentState();
    NS_ABORT_MSG("a game over must end the program");
}

} // namespace

int main(int argc, char* argv[])
{
    uint32_t port = 5555, seed = 1, agents = 1;
    bool echoes = false, aborts = false;
    CommandLine line;
    line.AddValue("openGymPort", "", port);
    line.AddValue("simSeed", "", seed);
    line.AddValue("agents", "Each has a port", agents);
    line.AddValue("steps", "", steps);
    line.AddValue("flows", "", flows);
    line.AddValue("echo", "", echoes);
    line.AddValue("abort", "", aborts);
    line.Parse(argc, argv);
    RngSeedManager::SetSeed(seed);
    RngSeedManager::SetRun(1);
    if (echoes) echo(port);

    std::vector<Ptr<Guess>> games;
    for (uint32_t i = 0; i < agents; ++i) {
        const auto game = games.emplace_back(CreateObject<Guess>());
        game->SetOpenGymInterface(CreateObject<OpenGymInterface>(port + i));
        Simulator::Schedule(Seconds(1), &Guess::Notify, game);
    }
    Simulator::Run();
    NS_ABORT_MSG_IF(aborts, "as asked");
    float total = 0;
    for (const auto& game : games) {
        game->NotifySimulationEnd();
        total += game->total;
    }
    Simulator::Destroy();
    std::cout << "earned " << total << std::endl;
}
