// The ready nodes of one kind, and the times of their decisions.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "cosimbridge/ns3/GymConnection.h"
#include "cosimbridge/ns3/GymSettings.h"

namespace cosim::ns {

/// What all groups share.
struct GroupContext {
    GymConnection& gym;
    OpenParts& parts;
    /// Runs a task after a delay, once the model's own events of that instant are over.
    std::function<void(::ns3::Time, std::function<void()>)> schedule;
    /// The objects that are nodes, in any group.
    std::set<const ::ns3::Object*> taken = {};
};

/// Finds the objects that one group's lines name, and has them decide.
class NodeGroup {
public:
    NodeGroup(const std::string& name, const Value& lines, GroupContext& context,
              ::ns3::Time warmUp)
        : settings_(name, lines), context_(context), tree_(*context.parts.tree), warmUp_(warmUp)
    {
        for (const auto& [metric, text] : settings_.metrics)
            Model::reportAt(placeOf(metric), [&, &text = text] { addMetric(text); });
        if (!settings_.nodes) return;
        context.parts.readAgain.insert(settings_.readAgain.begin(), settings_.readAgain.end());
        auto& start = settings_.nodes->start;
        start = std::max({start, warmUp, Model::now()});
        if (settings_.openEnded) prepareForLateHosts();
        Model::reportAt(settings_.prefix + "hosts", [this] { checkPatterns(); });
        adoptHosts();
        hasStarted_ = true;
        if (!settings_.interval.IsZero())
            context_.schedule(start - Model::now() + settings_.interval, [this] { tick(); });
    }

    NodeGroup(const NodeGroup&) = delete;

    bool hasHosts() const { return settings_.nodes.has_value(); }

    /// Looks for objects that have come since. Only of flows does ns-3 tell at once, so any other
    /// may have given values that nobody has heard.
    void update(bool isAtOnce)
    {
        forEachSubscription([&](Subscription& subscription, const std::string& place) {
            Model::reportAt(place, [&] {
                for (const Part::Shared& part : subscription.update()) {
                    if (isAtOnce && part->path().find(".flow[") != std::string::npos) continue;
                    throw SettingError(
                        part->path() + " was made during the run, so its first values cannot be " +
                        "counted. Make it before Simulator::Run, or write a path that leaves it " +
                        "out. For a TCP socket, write flow[*]");
                }
            });
        });
        if (hasHosts()) adoptHosts();
    }

    void remove(const ::ns3::Object* object)
    {
        for (const auto& [key, node] : nodes_) {
            if (PeekPointer(node->scope.origin->object) != object) continue;
            close(*node);
            context_.taken.erase(object);
            nodes_.erase(long(key));
            return;
        }
    }

    /// An episode that was cut short proves nothing about what never happened in it.
    void end(bool wasStopped)
    {
        if (!wasStopped) {
            hasEnded_ = true;
            update(false);
            for (const auto& entry : nodes_)
                close(*entry.second);
            refuseWhatWasMissed();
        }
        auto reading = readings_.begin();
        for (const auto& entry : settings_.metrics) {
            Model::reportAt(placeOf(entry.first), [&] {
                // A sum over no flows is 0, which is right, but may not be what was meant.
                for (const Subscription& subscription : reading->subscriptions) {
                    if (const auto miss = subscription.miss(); miss && !wasStopped)
                        warn("in " + placeOf(entry.first) + ": " + *miss);
                }
                // The mean delay of no packets is not 0, so such an episode has no sample.
                if (reading->lacksAValue()) return;
                const double elapsed = (Model::now() - warmUp_).GetSeconds();
                context_.gym.metric(entry.first, reading->take(elapsed, warner()));
            });
            ++reading;
        }
        // One episode may have no traffic. The master refuses an agent that never has a decision.
        if (!wasStopped && hasHosts() && !hasDecided_) {
            warn("none of " + settings_.prefix + "hosts made a decision; check the hosts, the " +
                 "interval, the trigger and the startTime. A window is set only once its flow " +
                 "has sent data");
        }
    }

private:
    using GymNode = ready::Node<Model>;

    std::string placeOf(const std::string& metric) const
    {
        return settings_.prefix + "metrics, " + metric;
    }

    void addMetric(const std::string& text)
    {
        if (!Formula<Model>::hasSummary(text))
            throw SettingError("say how to sum it up, as in mean(" + text + ") or count(" + text +
                               ")");
        if (!formulas_.emplace_back(text).actions.empty())
            throw SettingError("a metric belongs to no node, so it cannot use action()");
        readings_.emplace_back(formulas_.back(), Scope{tree_.network, &context_.parts},
                               warmUp_.GetSeconds());
    }

    void forEachSubscription(const std::function<void(Subscription&, const std::string&)>& visit)
    {
        auto reading = readings_.begin();
        for (const auto& entry : settings_.metrics) {
            for (Subscription& subscription : (reading++)->subscriptions)
                visit(subscription, placeOf(entry.first));
        }
        for (const auto& entry : nodes_)
            entry.second->forEachSubscription(visit);
    }

    void declare(const std::string& nodes)
    {
        const auto& settings = *settings_.nodes;
        context_.gym.declare(nodes, settings.observationSpace(), settings.actions.space());
    }

    void prepareForLateHosts()
    {
        for (const std::string& pattern : settings_.hosts)
            declare(pattern);
        // A level outside a flow, such as a queue's length, must be known when the flow comes.
        for (const auto& formula : settings_.nodes->formulas) {
            for (const auto& term : formula.signals) {
                const Path& path = term.source.path;
                if (!path.levelsUp) continue;
                const std::string any = path.modulesWith([](const std::string&) { return "*"; });
                for (const auto& part :
                     tree_.find(tree_.network, "**" + (any.empty() ? "" : "." + any))) {
                    if (!part->object || !signalsOf(*part->object).count(path.name)) continue;
                    Model::reportAt(settings_.prefix + "hosts",
                                    [&] { context_.parts.feed(*part, path.name); });
                }
            }
        }
    }

    void checkPatterns() const
    {
        for (const std::string& pattern : settings_.hosts) {
            const bool isOfFlows = pattern.find("flow[") != std::string::npos;
            if (isOfFlows && !settings_.openEnded)
                throw SettingError("flows come and go; set " + settings_.prefix +
                                   "openEnded = true");
            if (tree_.find(tree_.network, pattern).empty() &&
                !tree_.awaitsFlow(tree_.network, pattern))
                throw SettingError(tree_.describeMiss(tree_.network, pattern));
        }
    }

    void adoptHosts()
    {
        if (hasEnded_ && !settings_.interval.IsZero()) return;
        std::set<const ::ns3::Object*> own;
        for (const auto& entry : nodes_)
            own.insert(PeekPointer(entry.second->scope.origin->object));
        for (const std::string& pattern : settings_.hosts) {
            for (const Part::Shared& part : tree_.find(tree_.network, pattern)) {
                matched_.insert(pattern);
                if (part->object && own.insert(PeekPointer(part->object)).second) adopt(part);
            }
        }
    }

    void adopt(const Part::Shared& part)
    {
        if (hasEnded_) {
            throw UsageError(part->path() + " was made during the run, and has had no agent; set " +
                             settings_.prefix + "interval, at which new hosts are looked for");
        }
        if (hasStarted_ && !settings_.openEnded) {
            throw UsageError(part->path() + " was made after the start; set " + settings_.prefix +
                             "openEnded = true");
        }
        if (!context_.taken.insert(PeekPointer(part->object)).second)
            throw UsageError(part->path() + " is among the hosts of two kinds of node");
        const long key = nextKey_++;
        auto node = std::make_unique<GymNode>(*settings_.nodes, Scope{part, &context_.parts},
                                              [this, key] { trigger(key); });
        const auto whole = ::ns3::DynamicCast<::ns3::Node>(part->object);
        node->id = whole && !settings_.openEnded ? GymConnection::nodeId(whole) : part->path();
        if (!settings_.openEnded) declare(node->id);
        nodes_[key] = std::move(node);
    }

    /// Runs the task after the delay, unless the node has left by then.
    void later(long key, ::ns3::Time delay, const std::function<void(GymNode&)>& task)
    {
        context_.schedule(delay, [this, key, task] {
            if (nodes_.count(key)) task(*nodes_.at(key));
        });
    }

    void trigger(long key)
    {
        if (!nodes_.count(key) || Model::now() < settings_.nodes->start) return;
        if (std::exchange(nodes_.at(key)->isTriggered, true)) return;
        later(key, ::ns3::Time(0), [this, key](GymNode& node) {
            node.isTriggered = false;
            decide(key, node);
        });
    }

    void tick()
    {
        update(false);
        for (const auto& [key, node] : nodes_) {
            if (node->windowStart < Model::now()) decide(key, *node);
        }
        context_.schedule(settings_.interval, [this] { tick(); });
    }

    void decide(long key, GymNode& node)
    {
        if (node.decidedAt == Model::now()) return;
        if (!node.decidedAt && !canAct(node)) return;
        const GymNode::Step step = *node.take(false, warner());
        if (node.decidedAt) context_.gym.reward(node.id, step.reward);
        node.decidedAt = Model::now();
        hasDecided_ = true;
        context_.gym.request(node.id, step.observation, [this, key](const Action& action) {
            later(key, settings_.delay,
                  [this, action](GymNode& living) { living.apply(action, warner()); });
        });
    }

    /// Or else each receiver of a flow would have an agent that can do nothing.
    bool canAct(GymNode& node) const
    {
        bool can = false;
        for (std::size_t i = 0; i < node.setters.size() && !can; ++i)
            Model::reportAt(placeOfAction(i), [&] { can = node.setters[i].canAct(); });
        return can;
    }

    std::string placeOfAction(std::size_t i) const
    {
        return settings_.nodes->place(settings_.nodes->actions.parts[i]);
    }

    /// Gives a node its last reward and observation.
    void close(GymNode& node)
    {
        if (!node.decidedAt) return;
        noteMisses(node);
        const auto step = node.take(true, warner());
        if (step) context_.gym.reward(node.id, step->reward);
        context_.gym.leave(node.id, step ? Value(step->observation) : Value());
    }

    /// One host may have had no flow, so a path is missed only if it is for all that have decided.
    void noteMisses(GymNode& node)
    {
        std::size_t number = 0;
        const auto note = [&](const auto& user, const std::string& place) {
            const auto [entry, isNew] = misses_.try_emplace(number++);
            if (!isNew && !entry->second) return;
            const auto miss = user.miss();
            entry->second = miss ? std::optional("In " + place + ": " + *miss) : std::nullopt;
        };
        node.forEachSubscription(note);
        for (std::size_t i = 0; i < node.setters.size(); ++i)
            note(node.setters[i], placeOfAction(i));
    }

    /// Only a path through flow[...] can come so far, since a flow may begin at any time.
    void refuseWhatWasMissed() const
    {
        if (!hasDecided_) return;
        for (const auto& entry : misses_) {
            if (entry.second) throw UsageError(*entry.second);
        }
        for (const std::string& pattern : settings_.hosts) {
            if (matched_.count(pattern)) continue;
            throw UsageError("In " + settings_.prefix + "hosts: nothing has matched " + pattern +
                             " in a whole episode. If some hosts may have no flow, write one " +
                             "pattern for all, as node[0..3].flow[*]");
        }
    }

    /// Each text once.
    void warn(const std::string& text)
    {
        if (warned_.insert(text).second) context_.gym.warn(text);
    }

    Warn warner()
    {
        return [this](const std::string& text) { warn(text); };
    }

    GroupSettings settings_;
    GroupContext& context_;
    const ObjectTree& tree_;
    ::ns3::Time warmUp_;
    /// One of each for each metric.
    std::deque<Formula<Model>> formulas_;
    std::deque<Reading<Model>> readings_;
    /// In the order in which they came.
    std::map<long, std::unique_ptr<GymNode>> nodes_;
    long nextKey_ = 0;
    std::set<std::string> matched_, warned_;
    /// For each path in the lines of the nodes, in their order: why it has never led anywhere.
    std::map<std::size_t, std::optional<std::string>> misses_;
    bool hasStarted_ = false, hasDecided_ = false, hasEnded_ = false;
};

} // namespace cosim::ns
