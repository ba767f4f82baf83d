// What the shared code in ready/ needs to know of ns-3.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "cosimbridge/ns3/GymTargets.h"
#include "cosimbridge/ns3/GymTraces.h"
#include "cosimbridge/ready/Node.h"

namespace cosim::ns {

/// The feeds and targets that are in use, so that each is opened once.
class OpenParts {
public:
    FeedPtr feed(const Part& part, const std::string& name)
    {
        FeedPtr& feed = entryOf(part).feeds[name];
        return feed ? feed : feed = openFeed(*part.object, name);
    }

    std::shared_ptr<Target> target(const Part& part, const std::string& name)
    {
        std::shared_ptr<Target>& target = entryOf(part).targets[name];
        return target ? target : target = openTarget(part, name);
    }

    /// For a flow that has ended.
    void close(const ::ns3::Object* object)
    {
        for (const auto& [name, feed] : entries_[object].feeds)
            feed->endedAt = feed->until();
        entries_.erase(object);
    }

    const std::shared_ptr<ObjectTree> tree = std::make_shared<ObjectTree>();
    /// The names of the attributes that the user knows to be read again.
    std::set<std::string> readAgain;

private:
    struct Entry {
        /// Held, so that no other object gets its address.
        ObjectPtr object;
        std::map<std::string, FeedPtr> feeds;
        std::map<std::string, std::shared_ptr<Target>> targets;
    };

    Entry& entryOf(const Part& part)
    {
        Entry& entry = entries_[PeekPointer(part.object)];
        entry.object = part.object;
        return entry;
    }

    std::map<const ::ns3::Object*, Entry> entries_;
};

/// A signal, perhaps inside a filter, as packetBytes(ApplicationList[0].Rx).
struct Source {
    static bool isFilter(const std::string& name)
    {
        return name == "packetBytes" || name == "packetBits";
    }

    explicit Source(const std::string& written) : text(trimmed(written)), path(unwrap()) {}

    std::string text;
    std::vector<std::string> filters;
    Path path;

private:
    std::string unwrap()
    {
        const std::size_t open = text.find('(');
        if (open == std::string::npos) return text;
        if (text.back() != ')' || !isFilter(filters.emplace_back(trimmed(text.substr(0, open))))) {
            throw SettingError("'" + text + "' is neither a trace source nor packetBytes or " +
                               "packetBits around one");
        }
        return text.substr(open + 1, text.size() - open - 2);
    }
};

/// Listens to a source in all objects that its path matches.
class Subscription {
public:
    using Connect = std::function<SampleHandler(const FeedPtr&)>;

    Subscription(OpenParts& parts, const Part::Shared& origin, Source source, Connect connect)
        : parts_(&parts), source_(std::move(source)), connect_(std::move(connect)),
          finder_(*parts.tree, origin, source_.path, "trace source", signalsOf)
    {
        update();
    }

    /// Takes in the objects that have come since, and gives them.
    Parts update()
    {
        Parts added;
        const Parts found = finder_.isOpen() ? finder_.require() : Parts();
        for (const Part::Shared& part : found) {
            if (isInQueueDisc(*part, found)) continue;
            const FeedPtr feed = parts_->feed(*part, source_.path.name);
            if (listeners_.count(feed)) continue;
            listeners_[feed] = feed->listen(filtered(*feed, connect_(feed)));
            added.push_back(part);
        }
        for (auto entry = listeners_.begin(); entry != listeners_.end();)
            entry = entry->first->isGone() ? listeners_.erase(entry) : std::next(entry);
        return added;
    }

    std::optional<std::string> miss() const { return finder_.miss(); }

private:
    /// A queue disc also tells of the packets of the queues in it, so they would count twice.
    static bool isInQueueDisc(const Part& part, const Parts& discs)
    {
        for (const Part* above = part.parent.get(); above && above->object;
             above = above->parent.get()) {
            bool isDisc = false;
            forEachType(above->object->GetInstanceTypeId(), [&](::ns3::TypeId type) {
                isDisc = isDisc || type.GetName() == "ns3::QueueDisc";
            });
            const auto isIt = [&](const Part::Shared& disc) {
                return disc->object == above->object;
            };
            if (isDisc && std::any_of(discs.begin(), discs.end(), isIt)) return true;
        }
        return false;
    }

    SampleHandler filtered(const Feed& feed, const SampleHandler& handler) const
    {
        const bool isBare = source_.filters.empty();
        if (!feed.isPacket && !isBare) throw SettingError(source_.path.text + " gives no packets");
        if (!feed.isPacket) return handler;
        const double factor = !isBare && source_.filters[0] == "packetBits" ? 8 : 1;
        return [=](const Sample& sample) {
            handler({sample.time, sample.value * factor, isBare ? "a packet" : nullptr});
        };
    }

    OpenParts* parts_;
    Source source_;
    Connect connect_;
    ObjectFinder finder_;
    std::map<FeedPtr, std::shared_ptr<SampleHandler>> listeners_;
};

/// Where the paths of a formula start: at a node, or at the network.
struct Scope {
    std::string name() const { return origin->path(); }
    Indices indices() const { return origin->indices(); }

    double evaluate(const Expression& expression, const Variables& values) const
    {
        return expression.evaluate(values);
    }

    Subscription subscribe(const Source& source, Subscription::Connect connect) const
    {
        return {*parts, origin, source, std::move(connect)};
    }

    ObjectFinder targetFinder(const Path& path) const
    {
        return {*parts->tree, origin, path, "attribute or control", targetsOf};
    }

    /// For the first argument of min or max. A trace source comes first.
    bool isParameter(const Path& path, const std::string&) const
    {
        const ObjectFinder signals(*parts->tree, origin, path, "", signalsOf);
        const auto isIt = [&](const Control& control) { return control.name == path.name; };
        return signals.matches().empty() &&
               (!targetFinder(path).matches().empty() ||
                std::any_of(controls().begin(), controls().end(), isIt));
    }

    std::function<double(const Warn&)> parameter(const Path& path) const
    {
        const ObjectFinder signals(*parts->tree, origin, path, "", signalsOf);
        if (targetFinder(path).matches().empty() && !signals.matches().empty()) {
            throw SettingError(path.text + " is a trace source; a formula reads it with a " +
                               "function such as last or mean, as in mean(" + path.text + ", 0)");
        }
        const auto find = [scope = *this, path]() -> std::shared_ptr<Target> {
            const Parts found = scope.targetFinder(path).require();
            if (found.size() > 1) {
                throw SettingError(path.text + " must be one attribute, but it matches " +
                                   found[0]->path() + " and " + found[1]->path());
            }
            const auto target = found.empty() ? nullptr : scope.parts->target(*found[0], path.name);
            if (target && !target->isNumber) throw SettingError(target->path + " is not a number");
            return target;
        };
        return [find, path, target = find()](const Warn&) mutable {
            if (target || (target = find())) return target->get();
            throw SettingError(path.text + " is read before its flow has begun; make the flows " +
                               "the nodes, as in hosts = node[0].flow[*]");
        };
    }

    Part::Shared origin;
    OpenParts* parts;
};

class Setter;

/// The types and functions that the templates in ready/ use.
struct Model {
    using Choice = std::string;
    using Expression = ns::Expression;
    using Feed = ns::Feed;
    using Number = double;
    using Scope = ns::Scope;
    using Setter = ns::Setter;
    using Source = ns::Source;
    using Subscription = ns::Subscription;
    using Time = ::ns3::Time;

    static Time now() { return ::ns3::Simulator::Now(); }
    static double seconds(const Time& time) { return time.GetSeconds(); }
    static double plain(double number) { return number; }
    static bool isFilter(const std::string& name) { return Source::isFilter(name); }

    static double plain(const Choice& text)
    {
        const auto given = Quantity::read(text);
        if (given && given->unit.empty()) return given->number;
        throw SettingError("a is a number with no unit, so it cannot be " + text);
    }

    /// Runs `work`, and puts `place` before the text of any error.
    template <typename Work>
    static void reportAt(const std::string& place, Work work)
    {
        try {
            work();
        } catch (const SettingError& error) {
            throw UsageError("In " + place + ": " + error.what());
        }
    }
};

/// Puts one part of a node's action into all that its path matches at that moment.
class Setter {
public:
    Setter(const ActionPart<Model>& part, const Scope& scope)
        : part_(part), parts_(*scope.parts), finder_(scope.targetFinder(part.path))
    {
        update();
    }

    Setter(const Setter&) = delete;

    ~Setter()
    {
        for (const auto& target : targets_)
            target->isTaken = false;
    }

    /// `number` is the agent's own.
    void set(double number)
    {
        for (const auto& target : changing()) {
            if (part_.isRange()) {
                target->set(target->nearest(*Quantity{number, part_.unit}.in(target->unit)));
            } else if (const std::string& text = part_.choices.at(number); target->isNumber) {
                target->set(target->fitted(text, false));
            } else {
                target->setText(text);
            }
        }
    }

    void change(const std::function<double(double)>& assign)
    {
        for (const auto& target : changing())
            target->set(target->nearest(assign(target->get())));
    }

    void restore()
    {
        for (const auto& target : std::exchange(changed_, {}))
            target->restore();
    }

    /// Whether a value would have an effect now.
    bool canAct()
    {
        update();
        const auto idles = [](const auto& target) { return target->isIdle(); };
        return !std::all_of(targets_.begin(), targets_.end(), idles);
    }

    std::optional<std::string> miss() const
    {
        if (const auto miss = finder_.miss(); miss || hasActed_ || !wasAsked_) return miss;
        return "it had no effect, since no flow of it was sending data at a decision";
    }

private:
    using Targets = std::vector<std::shared_ptr<Target>>;

    const Targets& changing()
    {
        hasActed_ = canAct() || hasActed_;
        wasAsked_ = true;
        return changed_ = targets_;
    }

    void update()
    {
        if (!finder_.isOpen()) return;
        Targets present;
        for (const Part::Shared& part : finder_.require()) {
            const auto& target = present.emplace_back(parts_.target(*part, part_.path.name));
            if (std::find(targets_.begin(), targets_.end(), target) == targets_.end())
                take(*target);
        }
        targets_ = std::move(present);
    }

    void take(Target& target) const
    {
        if (std::exchange(target.isTaken, true))
            throw SettingError(target.path + " is already set by another action or another node");
        target.check({});
        if (!target.acts && !parts_.readAgain.count(part_.path.name)) {
            throw SettingError("ns-3 may read " + target.path + " only at the start, and then an " +
                               "action would do nothing. `cosim inspect` lists the attributes " +
                               "and controls that do act. If you know that the code reads it " +
                               "again, add a line such as nodes.readAgain = " + part_.path.name);
        }
        if (part_.formula) {
            if (target.isNumber) return;
            throw SettingError(target.path + " is not a number, so no formula can set it");
        }
        for (const std::string& choice : part_.choices) {
            if (target.isNumber)
                target.fitted(choice, false);
            else
                target.checkText(choice);
        }
        if (!part_.isRange()) return;
        for (const double end : {part_.low, part_.high})
            target.fitted(textOf(end) + part_.unit, true);
    }

    const ActionPart<Model>& part_;
    OpenParts& parts_;
    ObjectFinder finder_;
    Targets targets_, changed_;
    bool wasAsked_ = false, hasActed_ = false;
};

} // namespace cosim::ns
