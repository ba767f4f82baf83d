// Names a second protobuf in the model's program, before that can crash it.
//
// Both define the same symbols, and the dynamic linker gives everyone the first. Some programs get
// away with it, so this refuses nothing.
#ifdef __linux__

#include <dlfcn.h>
#include <google/protobuf/stubs/common.h>
#include <link.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <string>

namespace cosim {
namespace {

/// The files that hold a protobuf, by their version.
using Copies = std::map<std::string, std::string>;

/// Empty unless the path is like /lib/libprotobuf.so.32, or that of its lite or debug build.
std::string versionIn(const std::string& path)
{
    const std::string name = path.substr(path.rfind('/') + 1);
    const std::size_t suffix = name.find(".so");
    const std::string stem = name.substr(0, suffix);
    for (const std::string known : {"libprotobuf", "libprotobuf-lite"})
        if (suffix != std::string::npos && (stem == known || stem == known + "d"))
            return name.substr(suffix);
    return "";
}

int addLibrary(dl_phdr_info* loaded, std::size_t, void* copies)
{
    if (const std::string version = versionIn(loaded->dlpi_name); !version.empty())
        static_cast<Copies*>(copies)->emplace(version, loaded->dlpi_name);
    return 0;
}

/// Ahead of the generated code, which calls protobuf as it is loaded.
__attribute__((constructor(101))) void warnOfSecondProtobuf()
{
    Copies copies;
    dl_iterate_phdr(addLibrary, &copies);
    // One that is linked statically shows only in where its functions are.
    Dl_info home;
    if (dladdr(reinterpret_cast<void*>(&google::protobuf::ShutdownProtobufLibrary), &home))
        copies.emplace(versionIn(home.dli_fname), home.dli_fname);
    if (copies.size() < 2) return;

    const std::string text =
        "cosimbridge: the model has two protobufs, which usually crashes, in " +
        copies.begin()->second + " and " + copies.rbegin()->second;
    const char* cure = "cosimbridge: to build the client with the model's protobuf, put that one "
                       "first on PATH (protoc) and PKG_CONFIG_PATH, and build the model again";
    std::fprintf(stderr, "%s\n%s\n", text.c_str(), cure);
    if (const char* folder = std::getenv("COSIM_RESULT_DIR"); folder && *folder)
        std::ofstream(std::string(folder) + "/warnings.txt", std::ios::app) << text << '\n';
}

} // namespace
} // namespace cosim

#endif
