# `cosim run` calls this. The C++ client is built on first use.
COSIM ?= cosim
SDK := $(shell $(COSIM) sdk --prefix)
$(if $(SDK),,$(error `$(COSIM) sdk` has failed; see `cosim doctor`))

WITH_VEINS := yes
include $(SDK)/share/cosimbridge/omnetpp/model.mk

.DEFAULT_GOAL := all
all: build/model build/road.net.xml

build/road.net.xml: road.nod.xml road.edg.xml | build/setup
	netconvert --xml-validation never --no-turnarounds -n road.nod.xml -e road.edg.xml -o $@
