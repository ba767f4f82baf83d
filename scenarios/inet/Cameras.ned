import inet.networklayer.configurator.ipv4.Ipv4NetworkConfigurator;
import inet.node.inet.AdhocHost;
import inet.physicallayer.wireless.ieee80211.packetlevel.Ieee80211ScalarRadioMedium;

//
// Four cameras stream to a server over one Wi-Fi channel. A laptop uploads on it now and then.
//
network Cameras
{
    submodules:
        configurator: Ipv4NetworkConfigurator;
        radioMedium: Ieee80211ScalarRadioMedium;
        server: AdhocHost;
        laptop: AdhocHost;
        camera[4]: AdhocHost;
}
