// The cases on the plain C++ client, under the smallest event loop, and a few of its own.
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#include <iostream>
#include <map>
#include <random>

#include "cases.h"

namespace {

class Loop final : public cosim::Layer {
public:
    void run()
    {
        connect("", 20);
        std::mt19937 dice(seed());
        const auto request = [this](auto node, double seen, Callback callback, double delay) {
            gather({node, {seen}}, callback,
                   [this, delay](Task task) { events_.emplace(time_ + delay, task); });
        };
        Stage stage{*this, [this](double time, Task task) { events_.emplace(time, task); }, request,
                    [this] { return time_; }, [&dice] { return dice() / 5e9; }};
        setUp(stage);
        while (!stop_ && events_.begin()->first <= 10) {
            const auto event = events_.extract(events_.begin());
            time_ = event.key();
            event.mapped()();
        }
        if (!stop_) time_ = 10;
        finishing_ = true;
        stage.onFinish();
        windUp(cosim::Ending::Truncated);
    }

private:
    double now() const override { return time_; }
    bool isWarmingUp() const override { return caseName() == "warm-up" && time_ < 2; }
    bool isFinishing() const override { return finishing_; }
    void stopAfterThisEvent() override { stop_ = true; }
    void atEndOfInstant(Task task) override { events_.emplace(time_, task); }

    void setAlarm(cosim::Seconds time) override
    {
        alarm_ = time;
        if (time) events_.emplace(*time, [this, time] { alarm_ == time ? wake() : void(); });
    }

    cosim::Seconds alarm_;
    std::multimap<double, Task> events_;
    double time_ = 0;
    bool stop_ = false, finishing_ = false;
};

/// It has handlers as Cmdenv has, and a timer that interrupts every system call.
void underSignals()
{
    struct sigaction action = {};
    action.sa_handler = [](int) {};
    sigaction(SIGTERM, &action, nullptr);
    sigaction(SIGALRM, &action, nullptr);
    const itimerval often = {{0, 500}, {0, 500}};
    setitimer(ITIMER_REAL, &often, nullptr);
    // It goes after main has returned, among the libraries' own static objects.
    static cosim::GymConnection gym("", 20);
    gym.episodes([] {
        gym.declare("n[0]", Space::box(0, 1e9, {1}, cosim::DType::Float64), Space::discrete(4));
        for (int i = 0; i < 200; ++i)
            gym.reward("n[0]", gym.decide("n[0]", {getpid()}).value_or(-1).asInt());
        gym.endEpisode();
    });
}

} // namespace

int main()
{
    try {
        if (caseName() == "signals")
            underSignals();
        else
            Loop().run();
    } catch (const cosim::Error& error) {
        std::cerr << "cosim::Error: " << error.what() << std::endl;
        return 3;
    }
}
