/* A running emulator. Its standard input and output are a socket, since writing to a closed pipe
 * would raise a signal in the host. */
#include "api/emulator/emulator.h"
#include "vm/objects.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* After a fork, the emulator is still the parent's. */
bool nk_is_running(const NkProcess *process) { return process->parent == getpid(); }

static int end_process(NkProcess *process) {
    kill(process->id, SIGKILL);
    return process->parent = -1, nk_wait(process->id);
}

void nk_stop_process(NkProcess *process) {
    if (nk_is_running(process)) end_process(process);
    if (process->parent) close(process->socket), close(process->log);
    process->parent = 0;
}

void nk_start_process(NkContext *context, NkProcess *process, const NkFirmware *firmware) {
    const NkCommand command = firmware->command;
    int ends[2];
    nk_stop_process(process);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        nk_fail_system(context, "connect to", command.items[0]);
    *process = (NkProcess){firmware->cpu, .parent = -1, .socket = ends[0],
                           .log = memfd_create("log", MFD_CLOEXEC)};
    int failure =
        process->log < 0
            ? errno
            : nk_spawn(context, command, (int[]){ends[1], ends[1], process->log}, &process->id);
    close(ends[1]);
    if (failure) errno = failure, nk_fail_system(context, "run", command.items[0]);
    process->parent = getpid();
}

void nk_allow_seconds(NkProcess *process, double seconds) {
    process->seconds = seconds, process->deadline = nk_seconds() + seconds;
}

/* The start of the log, without QEMU's warnings about devices that nothing uses. */
static const char *read_log(NkContext *context, const NkProcess *process) {
    enum { BYTES = 1200 };
    char *log = nk_allocate(context, BYTES + 1, 1), *rest = NULL;
    NkText text = nk_text(context);
    if (pread(process->log, log, BYTES, 0) < 0) return "";
    for (char *line = strtok_r(log, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        if (!strstr(line, ": warning: ")) nk_print(&text, "%s%s", text.length ? "\n" : "", line);
    return text.data;
}

static _Noreturn void fail_as_stopped(NkContext *context, NkProcess *process) {
    const int status = end_process(process);
    const char *cause = read_log(context, process);
    if (!*cause)
        cause = WIFSIGNALED(status)
                    ? strsignal(WTERMSIG(status))
                    : nk_format(context, "the emulator exited with status %d", WEXITSTATUS(status));
    nk_fail(context, NNKILN_SYSTEM_ERROR, "the model stopped on the emulated %s: %s",
            process->cpu->name, cause);
}

static void await(NkContext *context, NkProcess *process, short event) {
    for (double left; (left = process->deadline - nk_seconds()) > 0;)
        if (poll(&(struct pollfd){process->socket, event, 0}, 1, (int)(fmin(left, 60) * 1e3) + 1) >
            0)
            return;
    end_process(process);
    nk_fail(context, NNKILN_SYSTEM_ERROR,
            "the model did not finish within %.3g seconds on the emulated %s; if it is only slow, "
            "raise --timeout",
            process->seconds, process->cpu->name);
}

static void transfer(NkContext *context, NkProcess *process, char *data, size_t bytes,
                     short event) {
    for (size_t done = 0; done < bytes;) {
        await(context, process, event);
        ssize_t moved =
            event == POLLIN
                ? recv(process->socket, data + done, bytes - done, MSG_DONTWAIT)
                : send(process->socket, data + done, bytes - done, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (moved > 0)
            done += (size_t)moved;
        else if (!moved || (errno != EAGAIN && errno != EINTR))
            fail_as_stopped(context, process);
    }
}

void nk_send(NkContext *context, NkProcess *process, const void *data, size_t bytes) {
    transfer(context, process, (char *)data, bytes, POLLOUT);
}

void nk_receive(NkContext *context, NkProcess *process, void *data, size_t bytes) {
    transfer(context, process, data, bytes, POLLIN);
}
