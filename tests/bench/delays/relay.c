/* relay FROM TO MICROSECONDS: passes connections on from one Unix socket to another, and delays every reply.
 *
 * Replies wait in a queue, so a large one is late only once, and the server goes on meanwhile, as on a real network.
 * Requests pass at once, which makes the same round trip with half the timers. It ends when its input closes.
 */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#define MOST_ENDS 512
#define SECOND 1000000000LL

/* One of size 0 stands for the end of the stream. */
struct chunk { struct chunk *next; long long due; ssize_t size, sent; char bytes[]; };
/* A client is at an even place, and its server at the next. The chunks are those to be written to `fd`. */
struct end { int fd, finished; struct chunk *first, *last; };

static struct end ends[MOST_ENDS];
static int count;

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

static int open_socket(const char *path, int listening) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    if (listening ? bind(fd, (void *)&address, sizeof address) || listen(fd, MOST_ENDS)
                  : connect(fd, (void *)&address, sizeof address))
        err(1, "%s", path);
    return fd;
}

static void receive(struct end *from, struct end *to, long long delay) {
    static char buffer[1 << 18];
    ssize_t size = recv(from->fd, buffer, sizeof buffer, MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN) return;
    if (size <= 0) size = 0, from->finished = 1;
    struct chunk *chunk = malloc(sizeof *chunk + size);
    if (!chunk) err(1, "malloc");
    *chunk = (struct chunk){.due = now() + delay, .size = size};
    memcpy(chunk->bytes, buffer, size);
    *(to->first ? &to->last->next : &to->first) = chunk;
    to->last = chunk;
}

static void drop_first(struct end *end) {
    struct chunk *next = end->first->next;
    free(end->first);
    end->first = next;
}

/* Writes what is due. Returns 0 once the connection is over. */
static int deliver(struct end *to, long long time) {
    for (struct chunk *chunk; (chunk = to->first) && chunk->due <= time;) {
        if (!chunk->size) return 0;
        ssize_t size = send(to->fd, chunk->bytes + chunk->sent, chunk->size - chunk->sent, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (size < 0) return errno == EAGAIN;
        if ((chunk->sent += size) == chunk->size) drop_first(to);
    }
    return 1;
}

static void close_pair(int place) {
    for (int side = 0; side < 2; side++) {
        struct end *end = &ends[place + side];
        close(end->fd);
        while (end->first) drop_first(end);
        *end = ends[count - 2 + side];
    }
    count -= 2;
}

int main(int argc, char **argv) {
    if (argc != 4) errx(2, "usage: relay FROM TO MICROSECONDS");
    long long delay = atoll(argv[3]) * 1000;
    struct pollfd watched[MOST_ENDS + 2] = {{STDIN_FILENO, POLLIN, 0}, {open_socket(argv[1], 1), POLLIN, 0}};
    prctl(PR_SET_TIMERSLACK, 1);
    puts("ready");
    fflush(stdout);
    for (;;) {
        long long time = now(), wait = SECOND / 2;
        for (int place = count - 2; place >= 0; place -= 2)
            if (!deliver(&ends[place], time) || !deliver(&ends[place + 1], time)) close_pair(place);
        for (int place = 0; place < count; place++) {
            struct end *end = &ends[place];
            short events = end->finished ? 0 : POLLIN;
            if (end->first && end->first->due <= time) events |= POLLOUT;
            else if (end->first && end->first->due - time < wait) wait = end->first->due - time;
            watched[place + 2] = (struct pollfd){events ? end->fd : -1, events, 0};
        }
        if (ppoll(watched, count + 2, &(struct timespec){0, wait}, NULL) < 0) err(1, "ppoll");
        if (watched[0].revents) return 0;
        for (int place = 0; place < count; place++)
            if (!ends[place].finished && watched[place + 2].revents & ~POLLOUT)
                receive(&ends[place], &ends[place ^ 1], place % 2 ? delay : 0);
        if (watched[1].revents) {
            if (count == MOST_ENDS) errx(1, "too many connections");
            ends[count++] = (struct end){.fd = accept(watched[1].fd, NULL, NULL)};
            ends[count++] = (struct end){.fd = open_socket(argv[2], 0)};
        }
    }
}
