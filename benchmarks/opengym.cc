// A model for ns3-gym that does no work: 16 floats, a reward and a text out, one Discrete in.
// The same source is built against our layer and against ns3-gym's module.
#include <ns3/core-module.h>
#include <ns3/opengym-module.h>

using namespace ns3;

class Idle : public OpenGymEnv {
public:
    Ptr<OpenGymSpace> GetObservationSpace() override
    {
        return CreateObject<OpenGymBoxSpace>(0, 1, shape_, TypeNameGet<float>());
    }

    Ptr<OpenGymSpace> GetActionSpace() override { return CreateObject<OpenGymDiscreteSpace>(4); }

    Ptr<OpenGymDataContainer> GetObservation() override
    {
        const auto box = CreateObject<OpenGymBoxContainer<float>>(shape_);
        for (uint32_t i = 0; i < shape_[0]; ++i)
            box->AddValue(draw_->GetValue());
        return box;
    }

    float GetReward() override { return chosen_; }
    bool GetGameOver() override { return false; }
    std::string GetExtraInfo() override { return "chosen=" + std::to_string(chosen_); }

    bool ExecuteActions(Ptr<OpenGymDataContainer> action) override
    {
        chosen_ = DynamicCast<OpenGymDiscreteContainer>(action)->GetValue();
        Simulator::Schedule(MilliSeconds(100), &Idle::Notify, this);
        return true;
    }

private:
    const std::vector<uint32_t> shape_{16};
    const Ptr<UniformRandomVariable> draw_ = CreateObject<UniformRandomVariable>();
    uint32_t chosen_ = 0;
};

int main(int argc, char* argv[])
{
    uint32_t port = 5555, seed = 1;
    CommandLine line;
    line.AddValue("openGymPort", "", port);
    line.AddValue("simSeed", "", seed);
    line.Parse(argc, argv);
    RngSeedManager::SetRun(seed);
    const auto env = CreateObject<Idle>();
    env->SetOpenGymInterface(CreateObject<OpenGymInterface>(port));
    Simulator::ScheduleNow(&Idle::Notify, env);
    Simulator::Run();
}
