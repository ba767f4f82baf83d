network Net
{
    parameters:
        int spares = default(0);
    submodules:
        server: Server;
        spare[spares]: Server;
}
