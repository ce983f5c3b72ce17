/* The lower bound: sends one prepared beat a second on a bare socket, and discards the reply. */
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

int main(void) {
    static char head[256], body[1 << 21], reply[1 << 16];
    int size = sprintf(body, "{\"processes\":[");
    for (int number = 7 + atoi(getenv("PROBE_IDLE")); number > 0; number--)
        size += sprintf(body + size,
                        "{\"name\":\"idle-%d\",\"type\":\"endless\",\"currentState\":\"idle\","
                        "\"ackToken\":0}%s",
                        number, number > 1 ? "," : "]}");
    int head_size = sprintf(head, "POST / HTTP/1.1\r\nContent-Length: %d\r\n\r\n", size);
    struct iovec beat[] = {{head, (size_t)head_size}, {body, (size_t)size}};

    int core = socket(AF_INET, SOCK_STREAM, 0);
    in_port_t port = htons((uint16_t)atoi(strrchr(getenv("SYNAPSYS_CORE_URL"), ':') + 1));
    struct sockaddr_in address = {AF_INET, port, {htonl(INADDR_LOOPBACK)}, {0}};
    if (connect(core, (struct sockaddr *)&address, sizeof address)) return 1;
    while (writev(core, beat, 2) > 0) {
        ssize_t got;
        /* The reply's only ']' closes its array. */
        while ((got = read(core, reply, sizeof reply)) > 0 && !memchr(reply, ']', (size_t)got)) {}
        sleep(1);
    }
    return 1;
}
