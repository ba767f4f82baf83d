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

    double age() const { return (simTime() - getCreationTime()).dbl(); }
};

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

    /// A task earns up to 1 for being early, and costs 1 for being late.
    void handleMessage(cMessage* message) override
    {
        const Task& task = *check_and_cast<Task*>(message);
        const bool missed = task.age() > task.deadline;
        const double reward = missed ? -1 : 1 - task.age() / task.deadline;
        std::vector<std::string> measured = {"", task.car};
        if (!task.rsu.empty()) {
            gym().reward(task.rsu, reward, task.rsuDecision);
            measured.push_back(task.rsu);
        }
        if (getSimulation()->getModule(task.carModule))
            gym().reward(task.car, reward, task.carDecision);
        for (const std::string& node : measured) {
            gym().metric("delay", task.age(), node);
            gym().metric("missed", missed, node);
        }
        delete message;
    }
};

class Rsu : public cSimpleModule {
public:
    Server cpu;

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
            sendDirect(task, par("hop"), 0, &neighbour, "in");
        } else if (choice == Compute) {
            sendDirect(task, cpu.serve(task->work), 0, &cloud, "done");
        } else {
            const double wait = cloud.backhaul.serve(task->size) + cloud.timeBeyondBackhaul(*task);
            sendDirect(task, wait, 0, &cloud, "done");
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

class Car : public cSimpleModule {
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
        if (leaving) return deleteModule(); // Its agent gets a last transition by itself.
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
            sendDirect(task, cpu.serve(task->work), 0, &find<Cloud>("cloud"), "done");
        else
            sendDirect(task, task->size / par("uplink").doubleValue(), 0, &rsu, "in");
    }

private:
    Server cpu;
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
