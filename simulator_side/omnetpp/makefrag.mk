# Adds the GymConnection to a Makefile from opp_makemake. The lines that `cosim sdk --makefrag`
# writes include this, with COSIM_SDK and COSIM_PARTS set.

include $(COSIM_SDK)/share/cosimbridge/omnetpp/standard.mk

COPTS += $(COSIM_STANDARD)
INCLUDE_PATH += -I$(COSIM_SDK)/include
LIBS += -L$(COSIM_SDK)/lib -Wl,-rpath,$(COSIM_SDK)/lib -lcosimbridge

# Veins itself, and a project that names it to opp_makemake, have its headers already.
COSIM_VEINS_H := $(wildcard $(patsubst -I%,%/veins/veins.h,$(filter -I%,$(INCLUDE_PATH))))
COSIM_LACKS_VEINS := $(if $(COSIM_VEINS_H),,$(filter veins/%,$(COSIM_PARTS)))

ifneq ($(COSIM_FRAMEWORKS)$(COSIM_LACKS_VEINS),)
include $(COSIM_SDK)/share/cosimbridge/omnetpp/frameworks.mk
INCLUDE_PATH += $(COSIM_INCLUDES)
LIBS += $(COSIM_LIBRARIES)
endif

# All files of each layer that is named, so that a project gets new ones with its old makefrag.
COSIM_SOURCES := $(wildcard $(addprefix $(COSIM_SDK)/share/cosimbridge/,$(addsuffix *.cc,$(sort $(dir $(COSIM_PARTS))))))

# The folder is named after the SDK, so that another one is compiled anew.
COSIM_OUT = $O/cosimbridge-$(notdir $(COSIM_SDK))
OBJS += $(COSIM_SOURCES:$(COSIM_SDK)/share/cosimbridge/%.cc=$(COSIM_OUT)/%.o)

# A pattern never becomes the default goal, so the project keeps its own.
$(COSIM_OUT)/%.o: $(COSIM_SDK)/share/cosimbridge/%.cc
	@$(MKPATH) $(dir $@)
	$(Q)$(CXX) -c $(CXXFLAGS) $(COPTS) -o $@ $<
