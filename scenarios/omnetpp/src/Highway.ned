import org.cosimbridge.GymConnection;

// Lets vehicles onto the road.
simple Road
{
    parameters:
        @display("i=block/source");
        double arrivalRate @unit(Hz) = default(0.4Hz);  // Of vehicles.
        double segment @unit(m) = default(250m);        // The stretch that one RSU covers.
        string speeds = default("25 9 18 33");          // On each segment, in m/s.
}

// Produces tasks, and computes each itself or sends it to the nearest RSU.
simple Car
{
    parameters:
        @display("i=device/car");
        double taskRate @unit(Hz) = default(1.5Hz);     // Of new tasks.
        double cpu = default(1);                        // Gigacycles a second.
        double uplink @unit(Mbps) = default(100Mbps);   // To its RSU.
}

// Computes a task, passes it to a neighbour, or sends it to the cloud.
simple Rsu
{
    parameters:
        @display("i=device/antennatower");
        double cpu = default(6);                        // Gigacycles a second.
        double hop @unit(s) = default(20ms);            // To a neighbour.
    gates:
        input in @directIn;
}

// Where all tasks are judged once they are done, and the cloud behind the shared backhaul.
simple Cloud
{
    parameters:
        @display("i=misc/cloud");
        double backhaul @unit(Mbps) = default(14Mbps);  // For all RSUs together.
        double roundTrip @unit(s) = default(120ms);     // Beyond the backhaul.
        double cpu = default(40);                       // Gigacycles a second, for each task.
    gates:
        input done @directIn;
}

network Highway
{
    submodules:
        gym: GymConnection;
        road: Road;
        rsu[4]: Rsu;
        cloud: Cloud;
}
