# Builds build/model from src/*.cc and the GymConnection, for a project that has no opp_makemake
# Makefile. With VEINS_ROOT and WITH_VEINS set, it links that Veins. Include it with SDK set.

CONFIG := $(shell opp_configfilepath 2> /dev/null)
ifeq ($(CONFIG),)
$(error OMNeT++ is not on the PATH; source its setenv first, or see `cosim doctor`)
endif
MODE ?= release
include $(CONFIG)

LAYER := $(SDK)/share/cosimbridge
OBJECTS := $(patsubst src/%.cc,build/%.o,$(wildcard src/*.cc)) build/GymConnection.o
FLAGS = $(CXXFLAGS) $(CFLAGS) -std=c++17 -MMD -I$(SDK)/include -isystem $(OMNETPP_INCL_DIR)
LINKED = -L$(SDK)/lib -Wl,-rpath,$(SDK)/lib -lcosimbridge

ifdef WITH_VEINS
VEINS := $(abspath $(VEINS_ROOT))/src
ifeq ($(wildcard $(VEINS)/libveins$D.*),)
$(error set VEINS_ROOT to the folder of a Veins 5 that is built for MODE=$(MODE))
endif
OBJECTS += build/VeinsGymConnection.o
FLAGS += -isystem $(VEINS) -DVEINS_IMPORT
LINKED += -L$(VEINS) -Wl,-rpath,$(VEINS) -lveins$D
endif

.DEFAULT_GOAL := build/model
vpath %.cc src $(LAYER)/omnetpp $(LAYER)/veins

build/model: $(OBJECTS)
	$(CXX) -o $@ $^ $(LDFLAGS) -L$(OMNETPP_LIB_DIR) $(LINKED) $(OPPMAIN_LIB) $(AS_NEEDED_OFF) \
	    $(USERIF_LIBS) $(ALL_ENV_LIBS) $(KERNEL_LIBS) $(SYS_LIBS)

build/%.o: %.cc build/setup
	$(CXX) -c $(FLAGS) -MF $(@:.o=.d) -o $@ $<

# All is built anew for another OMNeT++, Veins, SDK or mode.
SETUP := $(CONFIG) $(VEINS) $(SDK) $(MODE)
ifneq ($(SETUP),$(shell cat build/setup 2> /dev/null))
.PHONY: build/setup
else
-include $(OBJECTS:.o=.d)
endif
build/setup:
	mkdir -p build
	rm -f build/veins
	$(if $(VEINS),ln -s $(VEINS)/veins build/veins)
	echo '$(SETUP)' > $@
