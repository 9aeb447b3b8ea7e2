/* Preloaded into PostgreSQL, this makes each flush of its write-ahead log last MICROSECONDS longer.
 *
 * The setting commit_delay is not the same: a commit that joins another's wait gets only the rest of it.
 */
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int fdatasync(int fd) {
    struct timespec left = {0, MICROSECONDS * 1000L};
    while (nanosleep(&left, &left)) continue;
    return syscall(SYS_fdatasync, fd);
}
