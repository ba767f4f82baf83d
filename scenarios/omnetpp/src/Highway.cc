// Task offloading on a highway. Work is in gigacycles, sizes in megabits, and times in seconds.
#include <omnetpp.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "cosimbridge/omnetpp/GymConnection.h"

using namespace omnetpp;
using cosim::opp::gym;

namespace {

struct Task : cMessage {
    Task() : cMessage("task") {}

    double work = 0, size = 0, deadline = 0;
    bool passedOn = false;
    /// Who has decided about it, and in which of their decisions.
    std::string car, rsu;
    int carModule = -1;
    std::int64_t carDecision = 0, rsuDecision = 0;
    /// When it will be done. On its way to an RSU: when that would have it done, as things stand.
    simtime_t doneAt;

    double age() const { return (simTime() - getCreationTime()).dbl(); }
    double delay() const { return (doneAt - getCreationTime()).dbl(); }
    /// Up to 1 for being early, and -1 for being late.
    double reward() const { return delay() > deadline ? -1 : 1 - delay() / deadline; }
};

std::vector<const Task*> unfinishedTasks()
{
    std::vector<const Task*> tasks;
    cFutureEventSet& events = *getSimulation()->getFES();
    for (int i = 0; i < events.getLength(); ++i)
        if (const auto* task = dynamic_cast<const Task*>(events.get(i))) tasks.push_back(task);
    return tasks;
}

/// A processor or a link that serves first come, first served.
struct Server {
    double rate = 1, freeAt = 0;

    double backlog() const { return std::max(freeAt - simTime().dbl(), 0.0); }
    double timeFor(double amount) const { return backlog() + amount / rate; }

    double serve(double amount)
    {
        const double wait = timeFor(amount);
        freeAt = simTime().dbl() + wait;
        return wait;
    }
};

std::vector<double> clipped(std::vector<double> values)
{
    for (double& value : values)
        value = std::clamp(value, 0.0, 5.0);
    return values;
}

template <typename Module>
Module& find(const char* name, int index = -1)
{
    return *check_and_cast<Module*>(getSimulation()->getSystemModule()->getSubmodule(name, index));
}

} // namespace

class Cloud : public cSimpleModule {
public:
    Server backhaul;

    double timeBeyondBackhaul(const Task& task) const
    {
        return par("roundTrip").doubleValue() + task.work / par("cpu").doubleValue();
    }

protected:
    void initialize() override { backhaul.rate = par("backhaul"); }

    void handleMessage(cMessage* message) override
    {
        judge(*check_and_cast<Task*>(message));
        delete message;
    }

    /// These count too, or the longest queue would hide the most late tasks.
    void finish() override
    {
        for (const Task* task : unfinishedTasks())
            judge(*task);
    }

    void judge(const Task& task)
    {
        std::vector<std::string> measured = {"", task.car};
        if (!task.rsu.empty()) {
            gym().reward(task.rsu, task.reward(), task.rsuDecision);
            measured.push_back(task.rsu);
        }
        if (getSimulation()->getModule(task.carModule))
            gym().reward(task.car, task.reward(), task.carDecision);
        for (const std::string& node : measured) {
            gym().metric("delay", task.delay(), node);
            gym().metric("missed", task.delay() > task.deadline, node);
        }
    }
};

/// What vehicles and RSUs share: a processor, and the ways on for a task.
class Computer : public cSimpleModule {
public:
    Server cpu;

protected:
    void sendTo(Computer& rsu, Task* task, double seconds)
    {
        task->doneAt = simTime() + seconds + rsu.cpu.timeFor(task->work);
        sendDirect(task, seconds, 0, &rsu, "in");
    }

    void completeIn(double seconds, Task* task)
    {
        task->doneAt = simTime() + seconds;
        sendDirect(task, seconds, 0, &find<Cloud>("cloud"), "done");
    }
};

class Rsu : public Computer {
protected:
    enum Choice { Compute, Pass, ToCloud };

    void initialize() override
    {
        cpu.rate = par("cpu");
        gym().declare(gym().nodeId(this), cosim::Space::box(0, 5, {6}), cosim::Space::discrete(3));
    }

    void handleMessage(cMessage* message) override
    {
        Task* task = check_and_cast<Task*>(message);
        Cloud& cloud = find<Cloud>("cloud");
        Rsu& neighbour = lessBusyNeighbour();
        const Choice choice = task->passedOn ? Compute : decide(*task, neighbour, cloud);
        if (choice == Pass) {
            task->passedOn = true;
            sendTo(neighbour, task, par("hop"));
        } else if (choice == Compute) {
            completeIn(cpu.serve(task->work), task);
        } else {
            completeIn(cloud.backhaul.serve(task->size) + cloud.timeBeyondBackhaul(*task), task);
        }
    }

    Choice decide(Task& task, const Rsu& neighbour, const Cloud& cloud)
    {
        task.rsu = gym().nodeId(this);
        const cosim::Action action = gym().decide(
            task.rsu, clipped({task.work, task.size, task.deadline - task.age(), cpu.backlog(),
                               neighbour.cpu.backlog(), cloud.backhaul.backlog()}));
        task.rsuDecision = gym().lastDecision(task.rsu);
        if (action) return static_cast<Choice>(action->asInt());
        // The model's own rule: wherever the task will finish first.
        const double times[] = {cpu.timeFor(task.work),
                                par("hop").doubleValue() + neighbour.cpu.timeFor(task.work),
                                cloud.backhaul.timeFor(task.size) + cloud.timeBeyondBackhaul(task)};
        return static_cast<Choice>(std::min_element(times, times + 3) - times);
    }

    Rsu& lessBusyNeighbour() const
    {
        const int index = getIndex(), last = getVectorSize() - 1;
        Rsu& before = find<Rsu>("rsu", index > 0 ? index - 1 : 1);
        Rsu& after = find<Rsu>("rsu", index < last ? index + 1 : last - 1);
        return after.cpu.backlog() < before.cpu.backlog() ? after : before;
    }
};

class Car : public Computer {
public:
    ~Car() override { cancelAndDelete(timer); }

    /// When it will have passed each RSU.
    std::vector<double> borders;

protected:
    void initialize() override
    {
        cpu.rate = par("cpu");
        timer = new cMessage("next task");
        awaitTask();
    }

    void awaitTask()
    {
        const double next = simTime().dbl() + exponential(1 / par("taskRate").doubleValue());
        leaving = next >= borders.back();
        scheduleAt(std::max(std::min(next, borders.back()), simTime().dbl()), timer);
    }

    void handleMessage(cMessage*) override
    {
        if (leaving) return leave();
        auto* task = new Task();
        task->work = uniform(0.2, 1.4);
        task->size = uniform(0.3, 3.0);
        task->deadline = uniform(0.4, 1.0);
        task->car = gym().nodeId(this);
        task->carModule = getId();
        awaitTask();

        const auto ahead = std::upper_bound(borders.begin(), borders.end() - 1, simTime().dbl());
        Rsu& rsu = find<Rsu>("rsu", ahead - borders.begin());
        const cosim::Action action = gym().decide(
            task->car,
            clipped({task->work, task->size, task->deadline, cpu.backlog(), rsu.cpu.backlog()}));
        task->carDecision = gym().lastDecision(task->car);
        // The model's own rule: keep what will surely be in time.
        if (action ? action->asInt() == 0 : cpu.timeFor(task->work) < 0.6 * task->deadline)
            completeIn(cpu.serve(task->work), task);
        else
            sendTo(rsu, task, task->size / par("uplink").doubleValue());
    }

    void leave()
    {
        for (const Task* task : unfinishedTasks()) // No reward can reach it later.
            if (task->carModule == getId())
                gym().reward(task->car, task->reward(), task->carDecision);
        deleteModule(); // Its agent gets a last transition by itself.
    }

private:
    cMessage* timer = nullptr;
    bool leaving = false;
};

class Road : public cSimpleModule {
public:
    ~Road() override { cancelAndDelete(timer); }

protected:
    void initialize() override
    {
        for (double speed : cStringTokenizer(par("speeds")).asDoubleVector())
            stays.push_back(par("segment").doubleValue() / speed);
        if (static_cast<int>(stays.size()) != find<Rsu>("rsu", 0).getVectorSize())
            throw cRuntimeError("speeds needs one value for each RSU");
        // Arrivals begin one crossing before time 0, so that the road is full from the start.
        entry = -std::accumulate(stays.begin(), stays.end(), 0.0);
        timer = new cMessage("next vehicle");
        awaitVehicle();
    }

    void awaitVehicle()
    {
        entry += exponential(1 / par("arrivalRate").doubleValue());
        scheduleAt(std::max(entry, 0.0), timer);
    }

    void handleMessage(cMessage*) override
    {
        cModule* network = getParentModule();
#if OMNETPP_VERSION >= 0x0600
        if (!network->hasSubmoduleVector("car")) network->addSubmoduleVector("car", 0);
        network->setSubmoduleVectorSize("car", vehicles + 1);
        cModule* module = cModuleType::get("Car")->create("car", network, vehicles);
#else
        cModule* module = cModuleType::get("Car")->create("car", network, vehicles + 1, vehicles);
#endif
        ++vehicles;
        module->finalizeParameters();
        module->buildInside();
        double border = entry;
        for (double stay : stays)
            check_and_cast<Car*>(module)->borders.push_back(border += stay);
        module->callInitialize();
        awaitVehicle();
    }

private:
    std::vector<double> stays;
    double entry = 0;
    int vehicles = 0;
    cMessage* timer = nullptr;
};

Define_Module(Cloud);
Define_Module(Rsu);
Define_Module(Car);
Define_Module(Road);
