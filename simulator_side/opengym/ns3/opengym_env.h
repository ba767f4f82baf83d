// OpenGymEnv, under the name by which models include it.
#pragma once

#include "opengym_interface.h"
