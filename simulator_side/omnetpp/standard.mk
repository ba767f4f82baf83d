# COSIM_STANDARD goes after a project's own flags. It is empty if those, or the compiler by itself,
# give the C++17 or later that our headers need. It is worked out when used, so it sees all flags.
COSIM_CHOSEN = $(lastword $(filter -std=%,$(CXXFLAGS) $(CFLAGS) $(value COPTS)))
COSIM_YEAR = $(shell echo __cplusplus | $(CXX) $(COSIM_CHOSEN) -E -P -x c++ -)
COSIM_RAISED = -std=$(if $(filter -std=c++%,$(COSIM_CHOSEN)),c,gnu)++17
COSIM_STANDARD = $(if $(filter 199% 2011% 2014%,$(COSIM_YEAR)),$(COSIM_RAISED))
