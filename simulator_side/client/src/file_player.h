// Stands in for the master of a model that has none, with the actions of a policy file.
#pragma once

#include <map>
#include <string>
#include <unordered_map>

#include "evaluator.h"

namespace cosim {

/// Answers requests from a file, and prints the episode's figures at its end.
class FilePlayer {
public:
    /// `catalog` must outlive it. Throws UsageError if the file cannot be used.
    FilePlayer(const std::string& path, const Catalog& catalog);

    /// Throws UsageError for a node with other spaces, and Misfit for a value that is of no use.
    pb::Reply answer(const pb::Request& request, std::uint32_t seed);

private:
    struct Mean {
        double sum = 0, weight = 0;
    };

    /// Both are null for a node that uses the model's own rule.
    struct Node {
        const DensePolicy* policy;
        /// From its first decision on, since its spaces may change until declarations close.
        Evaluator* evaluator;
        /// In its present life.
        std::uint64_t decisions;
    };

    Node& find(const std::string& node);
    Evaluator* evaluatorOf(const std::string& node, const Spaces& spaces);
    void decide(const pb::Request& request, std::uint32_t seed, pb::Reply& reply);
    void printFigures() const;

    const std::string path_;
    const PolicyFile file_;
    const Catalog& catalog_;
    std::map<std::pair<const DensePolicy*, const Spaces*>, Evaluator> evaluators_;
    std::unordered_map<std::string, Node> nodes_;
    std::uint64_t decisions_ = 0, taken_ = 0;
    double return_ = 0;
    /// Those of the whole network.
    std::map<std::string, Mean> metrics_;
};

} // namespace cosim
