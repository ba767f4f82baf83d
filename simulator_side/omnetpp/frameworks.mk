# Sets COSIM_INCLUDES and COSIM_LIBRARIES for the frameworks, such as INET, that the project's NED
# files use.
COSIM ?= cosim
COSIM_FOUND := $(shell $(COSIM) sdk --project . --cflags --libs $(if $(COSIM_LACKS_VEINS),--veins))
$(if $(COSIM_FOUND),,$(error `$(COSIM) sdk --project .` has failed; see `cosim doctor`))
COSIM_INCLUDES := $(filter -I%,$(COSIM_FOUND))
COSIM_LIBRARIES := $(filter-out -I% -std=%,$(COSIM_FOUND))
