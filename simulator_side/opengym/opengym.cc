// A module of ns-3 needs a source file. This one makes the types known before main() starts.
#include "opengym_env.h"

namespace ns3 {

NS_OBJECT_ENSURE_REGISTERED(OpenGymInterface);
NS_OBJECT_ENSURE_REGISTERED(OpenGymEnv);

} // namespace ns3
