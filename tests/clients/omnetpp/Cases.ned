simple Cases
{
    parameters:
        double level = default(1);  // What some cases observe.
}

module Bus
{
}

network Stage
{
    submodules:
        gym: org.cosimbridge.GymConnection;
        cases: Cases;
        bus[1]: Bus;
}
