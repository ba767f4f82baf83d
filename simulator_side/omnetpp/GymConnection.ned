package org.cosimbridge;

//
// The simulation's one connection to its master. Put one into the network, and use it from any
// module as cosim::opp::gym(). With no master, the model runs alone, on its own rules or a
// policy file.
//
simple GymConnection
{
    parameters:
        @class(::cosim::opp::GymModule);
        @display("i=block/socket");
        // Where the master listens. Empty for COSIM_ADDRESS, which `cosim run` sets.
        string address = default("");
        // How long to wait for a master that is not listening yet; negative for ever.
        double connectTimeout @unit(s) = default(60s);
        // A file from `cosim export`, which decides if there is no master. Empty for the option
        // cosim-policy, or else COSIM_POLICY.
        string policy = default("");
        // Spaces as JSON, for nodes that appear too late to declare their own. Single quotes
        // will do: "{'car[*]': {'observation': {'type': 'Box', 'low': 0, 'high': 1, 'shape': [2]},
        // 'action': {'type': 'Discrete', 'n': 3}}}". A list of such objects keeps their order.
        string spaces = default("");
        // Hosts are known by their paths in the network, as "area[0].host[1]", and not as
        // "host[1]". It is needed where several hosts have one name.
        bool pathIds = default(false);
        // With no master: gym().seed() and SUMO's seed (negative for the ini file's), and the
        // overrides that may set another. `cosim run` sets both, so that its command gives the same
        // traffic when it is run by hand.
        int cosimSeed = default(-1);
        string cosimSeedOverrides = default("");
}
