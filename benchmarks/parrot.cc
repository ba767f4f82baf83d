// The peer of the floor and of veins-gym. It sends the bytes of a file again and again, so it does
// even less than a simulator with no work.
//   parrot floor SOCKET-FILE MESSAGE-FILE
//   parrot zmq PORT FIRST-MESSAGE-FILE MESSAGE-FILE
#include <sys/socket.h>
#include <sys/un.h>
#include <zmq.h>

#include <cerrno>
#include <fstream>
#include <iterator>
#include <string>

namespace {

char reply[4096];

std::string contents(const char* path)
{
    std::ifstream file(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
}

int overUnixSocket(const std::string& path, const std::string& message)
{
    sockaddr_un address = {};
    address.sun_family = AF_UNIX;
    path.copy(address.sun_path, sizeof address.sun_path - 1);
    const int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (connect(fd, reinterpret_cast<sockaddr*>(&address), sizeof address) < 0) return 1;
    for (ssize_t count = 1; count > 0;) {
        send(fd, message.data(), message.size(), MSG_NOSIGNAL);
        int spins = 2000;
        do {
            count = recv(fd, reply, sizeof reply, spins-- > 0 ? MSG_DONTWAIT : 0);
        } while (count < 0 && errno == EAGAIN);
    }
    return 0;
}

int overZmq(const std::string& port, std::string message, const std::string& next)
{
    void* socket = zmq_socket(zmq_ctx_new(), ZMQ_REQ);
    zmq_connect(socket, ("tcp://127.0.0.1:" + port).c_str());
    while (zmq_send(socket, message.data(), message.size(), 0) >= 0 &&
           zmq_recv(socket, reply, sizeof reply, 0) >= 0)
        message = next;
    return 0;
}

} // namespace

int main(int count, char* words[])
{
    if (count == 4) return overUnixSocket(words[2], contents(words[3]));
    return count == 5 ? overZmq(words[2], contents(words[3]), contents(words[4])) : 2;
}
