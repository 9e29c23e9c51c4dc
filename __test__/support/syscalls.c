// Preloaded into a child process. It logs the calls that decide durability to $SYSCALL_LOG, and
// fails writes to files whose path holds $FULL_PATH as a full disk would.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static const char *path_of(int fd, char path[4096]) {
  char link[64];
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  ssize_t length = readlink(link, path, 4095);
  path[length < 0 ? 0 : length] = 0;
  return path;
}

static void note(const char *call, const char *path) {
  if (!getenv("SYSCALL_LOG")) return;
  int log = open(getenv("SYSCALL_LOG"), O_WRONLY | O_APPEND | O_CREAT, 0600);
  dprintf(log, "%s %s\n", call, path);
  close(log);
}

static int is_full(int fd) {
  char path[4096];
  if (!getenv("FULL_PATH") || !strstr(path_of(fd, path), getenv("FULL_PATH"))) return 0;
  errno = ENOSPC;
  return 1;
}

int fsync(int fd) {
  char path[4096];
  int result = REAL(fsync)(fd);
  if (result == 0) note("synced", path_of(fd, path));
  return result;
}

int fdatasync(int fd) { return fsync(fd); }

int link(const char *from, const char *to) {
  note("linking", to);
  return REAL(link)(from, to);
}

ssize_t write(int fd, const void *bytes, size_t count) {
  return is_full(fd) ? -1 : REAL(write)(fd, bytes, count);
}

ssize_t writev(int fd, const struct iovec *parts, int count) {
  return is_full(fd) ? -1 : REAL(writev)(fd, parts, count);
}

ssize_t pwritev64(int fd, const struct iovec *parts, int count, off64_t offset) {
  return is_full(fd) ? -1 : REAL(pwritev64)(fd, parts, count, offset);
}

ssize_t pwrite64(int fd, const void *bytes, size_t count, off64_t offset) {
  return is_full(fd) ? -1 : REAL(pwrite64)(fd, bytes, count, offset);
}
