message Base
{
    int count = 0;
}
