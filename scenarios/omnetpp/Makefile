# `cosim run` calls this. The C++ client is built on first use.
COSIM ?= cosim
SDK := $(shell $(COSIM) sdk --prefix)
$(if $(SDK),,$(error `$(COSIM) sdk` has failed; see `cosim doctor`))

include $(SDK)/share/cosimbridge/omnetpp/model.mk
