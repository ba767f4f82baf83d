import org.cosimbridge.GymConnection;

simple App
{
    parameters:
        @signal[paid](type=double);
        @statistic[paid](record=vector,stats);
        bool asks = default(true);
        double pay = default(1);
        int leavesAfter = default(-1);  // Decisions. It returns with the next.
}

simple Clerk
{
    parameters:
        string deletes = default("");
        string tips = default("");
}

module Unmarked
{
    submodules:
        app: App;
}

module Host extends Unmarked
{
    parameters:
        @networkNode;
}

module Area
{
    parameters:
        int hosts = default(2);
        int unmarked = default(0);
    submodules:
        host[hosts]: Host;
        other[unmarked]: Unmarked;
}

network Areas
{
    submodules:
        gym: GymConnection;
        clerk: Clerk;
        server: Unmarked;
        area[2]: Area;
}
