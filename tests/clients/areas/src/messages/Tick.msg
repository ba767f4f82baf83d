import messages.Base;

message Tick extends Base
{
}
