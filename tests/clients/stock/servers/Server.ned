// Some of its parameters have the names of ours.
simple Server
{
    parameters:
        volatile double work @unit(s) = default(0.5s);
        double startTime @unit(s) = default(0.25s);
        int address = default(0);
        int seed = default(0);
        int trace = default(0);
        xml settings = default(xml("<none/>"));
        @signal[done];
        @signal[first];
        @signal[second];
        @signal[plain];
        @signal[never];
}
