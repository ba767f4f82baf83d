#include "file_player.h"

#include <cmath>
#include <iostream>
#include <locale>
#include <sstream>

#include "numbers.h"

namespace cosim {

FilePlayer::FilePlayer(const std::string& path, const Catalog& catalog)
    : path_(path), file_(path), catalog_(catalog)
{
}

pb::Reply FilePlayer::answer(const pb::Request& request, std::uint32_t seed)
{
    for (int i = 0; i < request.reward_nodes_size(); ++i) {
        if (find(request.reward_nodes(i)).policy) return_ += request.reward_values(i);
    }
    for (const pb::Metric& metric : request.metrics()) {
        if (!metric.node().empty() || std::isnan(metric.value())) continue;
        Mean& mean = metrics_[metric.name()];
        const double weight = metric.has_weight() ? metric.weight() : 1;
        if (weight) mean.sum += metric.value() * weight;
        mean.weight += weight;
    }
    pb::Reply reply;
    if (request.verb() == pb::VERB_DECIDE) decide(request, seed, reply);
    if (request.verb() == pb::VERB_LEAVE) {
        for (const std::string& node : request.nodes())
            find(node).decisions = 0;
    }
    if (request.verb() == pb::VERB_END) printFigures();
    return reply;
}

FilePlayer::Node& FilePlayer::find(const std::string& node)
{
    if (const auto known = nodes_.find(node); known != nodes_.end()) return known->second;
    return nodes_[node] = {file_.policyOf(node), nullptr, 0};
}

Evaluator* FilePlayer::evaluatorOf(const std::string& node, const Spaces& spaces)
{
    auto& [policy, evaluator, decisions] = find(node);
    if (!policy || evaluator) return evaluator;
    try {
        evaluator = &evaluators_.try_emplace({policy, &spaces}, *policy, spaces).first->second;
        return evaluator;
    } catch (const Misfit& misfit) {
        throw UsageError("the policy file " + path_ + " is for other spaces: for " + node + ", " +
                         misfit.what());
    }
}

void FilePlayer::decide(const pb::Request& request, std::uint32_t seed, pb::Reply& reply)
{
    const char* observation = request.observations().data();
    std::string& actions = *reply.mutable_actions();
    auto next = request.details().begin(); // They are in the order of their nodes.
    for (int i = 0; i < request.nodes_size(); ++i) {
        const std::string& node = request.nodes(i);
        const auto index = static_cast<std::uint32_t>(i);
        const bool detailed = next != request.details().end() && next->index() == index;
        const pb::Detail& detail = detailed ? *next++ : pb::Detail::default_instance();
        const Spaces& spaces = catalog_.find(node);
        Evaluator* evaluator = evaluatorOf(node, spaces);
        const Occasion occasion{seed, node, find(node).decisions++, request.time()};
        const std::size_t start = actions.size();
        actions.resize(start + spaces.action.layout().size);
        try {
            if (evaluator && !detail.has_forced() &&
                evaluator->act(observation, detail.action_mask(), occasion, &actions[start])) {
                ++taken_;
            } else {
                actions.resize(start);
                reply.add_own_rule(index);
            }
        } catch (const Misfit& misfit) {
            throw Misfit("for " + node + ", " + misfit.what());
        }
        observation += spaces.observation.layout().size;
        ++decisions_;
    }
}

void FilePlayer::printFigures() const
{
    std::ostringstream text;
    text.imbue(std::locale::classic());
    text.precision(12);
    text << (taken_ ? "" : "warning: ") << path_ << " took " << taken_ << " of " << decisions_
         << " decisions\n  return of its nodes: " << return_ << '\n';
    for (const auto& [name, mean] : metrics_)
        text << "  mean of " << name << ": " << (mean.weight ? mean.sum / mean.weight : NAN)
             << '\n';
    std::cerr << text.str();
}

} // namespace cosim
