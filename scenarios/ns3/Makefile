# `cosim run` calls this. The C++ client is built on first use.
COSIM ?= cosim
SDK := $(shell $(COSIM) sdk --prefix)
$(if $(SDK),,$(error `$(COSIM) sdk` has failed; see `cosim doctor`))

NS3 := $(shell pkg-config --cflags --libs ns3-core ns3-network ns3-mobility ns3-wifi ns3-internet)
$(if $(NS3),,$(error pkg-config does not find ns-3; see `cosim doctor`))

# ns-3 needs C++23 from 3.46 on, and C++20 from 3.41 on. 3.37 compiles only as C++17.
FROM = $(shell pkg-config --atleast-version=$1 ns3-core && echo $2)
STANDARD ?= $(or $(call FROM,3.46,c++23),$(call FROM,3.41,c++20),c++17)

build/wifi: wifi.cc $(SDK)/lib/libcosimbridge.so
	mkdir -p build
	$(CXX) -O2 -Wall -Wextra $(CXXFLAGS) -std=$(STANDARD) -I$(SDK)/include -o $@ $< \
	    -L$(SDK)/lib -Wl,-rpath,$(SDK)/lib -lcosimbridge $(NS3)

.PHONY: clean
clean:
	rm -rf build
