// Reads and checks a file from `cosim export`. policy.proto describes its format.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "catalog.h"
#include "cosimbridge/wire/policy.pb.h"

namespace cosim {

namespace pb = cosimbridge::v1;

std::uint32_t crc32(const std::string& data);

/// Throws a Misfit, or the UsageError of a Space.
Space readSpace(const pb::Space& message);

/// One policy of a file. All its sizes fit each other, and all its numbers are finite.
struct DensePolicy {
    struct Dense {
        std::vector<double> weights, bias;
        pb::Activation activation;
    };

    explicit DensePolicy(const pb::ExportedPolicy& message);

    Spaces spaces;
    std::vector<double> mean, deviation, scale, offset;
    double clip;
    /// `spread` is empty unless the policy draws.
    std::vector<Dense> layers, spread;
    /// A choice goes to the largest of its outputs. Else one output is rounded.
    bool byLargest;
};

/// The policies of a file, and which nodes they act for.
class PolicyFile {
public:
    /// Throws UsageError, which names the file and what is wrong with it.
    explicit PolicyFile(const std::string& path);

    /// Null for a node that uses the model's own rule.
    const DensePolicy* policyOf(const std::string& node) const;
    const pb::Ns3GymLayout& ns3Gym() const { return ns3Gym_; }

private:
    void take(const pb::PolicyFile& message);

    std::vector<DensePolicy> policies_;
    std::unordered_map<std::string, std::size_t> fixed_;
    std::vector<pb::NodeRule> rules_;
    pb::Ns3GymLayout ns3Gym_;
};

} // namespace cosim
