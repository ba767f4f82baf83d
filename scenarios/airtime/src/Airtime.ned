import org.car2x.veins.base.connectionManager.ConnectionManager;
import org.car2x.veins.base.modules.BaseWorldUtility;
import org.car2x.veins.base.modules.IBaseApplLayer;
import org.car2x.veins.modules.application.ieee80211p.DemoBaseApplLayer;
import org.car2x.veins.modules.mobility.traci.TraCIScenarioManagerForker;
import org.car2x.veins.nodes.Car;
import org.car2x.veins.nodes.RSU;
import org.cosimbridge.VeinsCarrier;
import org.cosimbridge.VeinsGymConnection;

// Sends beacons, and measures how busy the channel is.
simple AirtimeRsu extends DemoBaseApplLayer like IBaseApplLayer
{
    parameters:
        @class(::AirtimeRsu);
        sendBeacons = false;                        // Those of Veins' demo, beside ours.
        double start @unit(s) = default(0s);        // No beacon is sent before then.
        double interval @unit(s) = default(0.1s);   // Between beacons.
        int beaconSize @unit(B) = default(300B);
}

// Sends beacons, measures who gets them, and learns which data rate its link to an RSU would carry.
simple AirtimeCar extends AirtimeRsu like IBaseApplLayer
{
    parameters:
        @class(::AirtimeCar);
        double reach @unit(m) = default(300m);      // Vehicles within this should get its beacons.
}

network Airtime
{
    submodules:
        gym: VeinsGymConnection;
        carrier: VeinsCarrier;
        world: BaseWorldUtility;
        connectionManager: ConnectionManager;
        manager: TraCIScenarioManagerForker;
        rsu[2]: RSU;
        car[0]: Car;
    connections allowunconnected:
}
