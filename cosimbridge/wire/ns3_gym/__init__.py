"""The dialect of ns3-gym. Its generated code lies with that of the other schemas."""
