// From an observation's bytes to an action's, by one policy of a file. Errors are Misfits.
#pragma once

#include <string>
#include <vector>

#include "codec.h"
#include "policy_file.h"

namespace cosim {

/// What the noise of a policy that draws follows from.
struct Occasion {
    std::uint32_t seed;
    const std::string& node;
    std::uint64_t decision;
    double time;
};

/// A policy, fitted to the spaces that a model has declared. Both must outlive it.
class Evaluator {
public:
    /// The spaces may differ from the policy's only in the order of a Dict's keys.
    Evaluator(const DensePolicy& policy, const Spaces& declared);

    /// Fills in the action's bytes, unless it is left to the model's rule. `mask` may be empty.
    bool act(const char* observation, const std::string& mask, const Occasion& occasion,
             char* action);

private:
    /// An array of a value, and where its bytes start.
    struct Part {
        const Space::Layout* space;
        std::size_t at;
    };

    static void locate(const Space& own, const Space& declared, std::size_t at,
                       const std::string& path, std::vector<Part>& parts);
    void readInputs(const char* observation);
    void runLayers(const Occasion& occasion);
    void addNoise(const Occasion& occasion);
    bool writeAction(const std::string& mask, char* action) const;

    const DensePolicy& policy_;
    /// In the policy's order.
    std::vector<Part> observed_, acted_;
    /// What the latest layer gave, and room for the next. They keep their memory.
    std::vector<double> values_, next_, spread_;
};

} // namespace cosim
