package org.cosimbridge;

//
// The GymConnection for Veins. Vehicles leave when SUMO removes them, and those still there at
// the time limit are truncated.
//
simple VeinsGymConnection extends GymConnection
{
    parameters:
        @class(::cosim::opp::VeinsGymModule);
        // Vehicles are known by their SUMO ids, such as "flow0.3", and not as "node[3]".
        bool sumoIds = default(false);
}
