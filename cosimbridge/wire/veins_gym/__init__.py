"""The dialect of veins-gym. Its generated code lies with that of the other schemas."""
