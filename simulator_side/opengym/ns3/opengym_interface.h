// The two classes of ns3-gym's interface that take steps. Each needs the other.
#pragma once

#include <cstdlib>
#include <exception>
#include <utility>

#include "container.h"
#include "spaces.h"

namespace ns3 {

class OpenGymEnv;

/// One agent's connection. It asks its callbacks for what it sends.
class OpenGymInterface : public Object {
public:
    static TypeId GetTypeId()
    {
        static const TypeId type = cosim::opengym::registerType<Object>("OpenGymInterface");
        return type;
    }

    /// The one that all callers share until Simulator::Destroy. The first call gives its port.
    static Ptr<OpenGymInterface> Get(uint32_t port = 5555)
    {
        if (!shared()) {
            shared() = CreateObject<OpenGymInterface>(port);
            Simulator::ScheduleDestroy(&forgetShared);
        }
        return shared();
    }

    OpenGymInterface(uint32_t port = 5555) : port_(port) {}

    void SetGetActionSpaceCb(Callback<Ptr<OpenGymSpace>> call) { actionSpace_ = call; }
    void SetGetObservationSpaceCb(Callback<Ptr<OpenGymSpace>> call) { observationSpace_ = call; }
    void SetGetObservationCb(Callback<Ptr<OpenGymDataContainer>> call) { set(observation_, call); }
    void SetGetRewardCb(Callback<float> call) { set(reward_, call); }
    void SetGetGameOverCb(Callback<bool> call) { set(gameOver_, call); }
    void SetGetExtraInfoCb(Callback<std::string> call) { set(text_, call); }
    void SetExecuteActionsCb(Callback<bool, Ptr<OpenGymDataContainer>> call) { set(act_, call); }

    Ptr<OpenGymSpace> GetActionSpace() { return ask(actionSpace_); }
    Ptr<OpenGymSpace> GetObservationSpace() { return ask(observationSpace_); }
    Ptr<OpenGymDataContainer> GetObservation() { return ask(observation_); }
    float GetReward() { return ask(reward_); }
    bool IsGameOver() { return ask(gameOver_) || simulationEnded_; }
    std::string GetExtraInfo() { return ask(text_); }
    bool ExecuteActions(Ptr<OpenGymDataContainer> action) { return !act_.IsNull() && act_(action); }

    /// Connects, and sends the spaces. The first step does that by itself.
    void Init()
    {
        if (std::exchange(opened_, true)) return;
        const auto observations = cosim::opengym::partOf(GetObservationSpace());
        const auto actions = cosim::opengym::partOf(GetActionSpace());
        const auto run = RngSeedManager::GetRun();
        if (!orExit([&] { return port_.open(observations, actions, run); })) quit();
    }

    /// One step. If the agent wants no more, the program exits here.
    void NotifyCurrentState()
    {
        Init();
        if (quitting_) return;
        // Models rely on this order, such as for a reward that the observation has worked out.
        const Ptr<OpenGymDataContainer> observation = GetObservation();
        cosim::opengym::Situation situation;
        situation.reward = GetReward();
        situation.last = IsGameOver();
        situation.gameOver = situation.last && !simulationEnded_;
        situation.text = GetExtraInfo();
        situation.observation = cosim::opengym::partOf(observation);
        // After Simulator::Destroy the clock is at 0 again.
        situation.time = latest_ = std::max(latest_, Simulator::Now().GetSeconds());
        const auto action = orExit([&] { return port_.step(situation); });
        if (simulationEnded_) return;
        if (!action) quit();
        ExecuteActions(cosim::opengym::containerOf(*action));
    }

    /// One step, for which this env gives all but the spaces.
    inline void Notify(Ptr<OpenGymEnv> env);

    /// The last step, whose action is not used.
    void NotifySimulationEnd()
    {
        simulationEnded_ = true;
        if (opened_) NotifyCurrentState();
    }

    void WaitForStop() { NotifyCurrentState(); }

private:
    friend class OpenGymEnv;

    static Ptr<OpenGymInterface>& shared()
    {
        static Ptr<OpenGymInterface> only;
        return only;
    }

    static void forgetShared() { shared() = nullptr; }

    template <typename T>
    static T ask(const Callback<T>& call)
    {
        return call.IsNull() ? T() : call();
    }

    /// A model for ns3-gym expects no exception, and would abort with a core dump.
    template <typename Call>
    static auto orExit(Call call) -> decltype(call())
    {
        try {
            return call();
        } catch (const std::exception& error) {
            std::cerr << "cosimbridge: " << error.what() << std::endl;
            std::exit(1);
        }
    }

    template <typename Call>
    void set(Call& own, const Call& given)
    {
        own = given;
        notified_ = nullptr;
    }

    /// With a Ptr, the callbacks keep the env alive. With a plain pointer they do not.
    template <typename Pointer>
    void follow(Pointer env);

    [[noreturn]] void quit()
    {
        quitting_ = true;
        Simulator::Stop();
        Simulator::Destroy();
        std::exit(0);
    }

    static inline double latest_ = 0;

    cosim::opengym::Port port_;
    bool opened_ = false, simulationEnded_ = false, quitting_ = false;
    /// The env that `Notify` has set the callbacks for.
    const OpenGymEnv* notified_ = nullptr;
    Callback<Ptr<OpenGymSpace>> actionSpace_, observationSpace_;
    Callback<Ptr<OpenGymDataContainer>> observation_;
    Callback<float> reward_;
    Callback<bool> gameOver_;
    Callback<std::string> text_;
    Callback<bool, Ptr<OpenGymDataContainer>> act_;
};

/// A model's own subclass gives what the callbacks of an OpenGymInterface would.
class OpenGymEnv : public Object {
public:
    static TypeId GetTypeId()
    {
        static const TypeId type = cosim::opengym::registerType<Object>("ns3::OpenGymEnv");
        return type;
    }

    virtual Ptr<OpenGymSpace> GetObservationSpace() = 0;
    virtual Ptr<OpenGymSpace> GetActionSpace() = 0;
    virtual Ptr<OpenGymDataContainer> GetObservation() = 0;
    virtual float GetReward() = 0;
    virtual bool GetGameOver() = 0;
    virtual std::string GetExtraInfo() = 0;
    virtual bool ExecuteActions(Ptr<OpenGymDataContainer> action) = 0;

    /// Several envs may share one. The last to call this gives the spaces.
    void SetOpenGymInterface(Ptr<OpenGymInterface> connection)
    {
        m_openGymInterface = connection;
        connection->SetGetObservationSpaceCb(MakeCallback(&OpenGymEnv::GetObservationSpace, this));
        connection->SetGetActionSpaceCb(MakeCallback(&OpenGymEnv::GetActionSpace, this));
        connection->follow(this);
    }

    /// One step.
    void Notify()
    {
        if (m_openGymInterface) m_openGymInterface->Notify(this);
    }

    void NotifySimulationEnd()
    {
        if (m_openGymInterface) m_openGymInterface->NotifySimulationEnd();
    }

protected:
    Ptr<OpenGymInterface> m_openGymInterface;
};

template <typename Pointer>
void OpenGymInterface::follow(Pointer env)
{
    SetGetObservationCb(MakeCallback(&OpenGymEnv::GetObservation, env));
    SetGetRewardCb(MakeCallback(&OpenGymEnv::GetReward, env));
    SetGetGameOverCb(MakeCallback(&OpenGymEnv::GetGameOver, env));
    SetGetExtraInfoCb(MakeCallback(&OpenGymEnv::GetExtraInfo, env));
    SetExecuteActionsCb(MakeCallback(&OpenGymEnv::ExecuteActions, env));
}

void OpenGymInterface::Notify(Ptr<OpenGymEnv> env)
{
    if (notified_ != PeekPointer(env)) follow(env);
    notified_ = PeekPointer(env);
    NotifyCurrentState();
}

} // namespace ns3
