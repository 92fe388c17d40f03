#include "common/prompt.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/select.h>
#include <termios.h>
#include <unistd.h>

#include "common/file.h"

static const int SIGNALS[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP };

static volatile sig_atomic_t caught;

struct saved_signals {
    struct sigaction actions[COUNT(SIGNALS)];
    sigset_t mask;
};

static void note_signal(int number)
{
    caught = number;
}

/* They stay blocked except while waiting for a key, so none is missed. */
static void catch_signals(struct saved_signals *saved)
{
    struct sigaction action = { .sa_handler = note_signal };
    sigset_t set;

    caught = 0;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT(SIGNALS); i++) {
        sigaddset(&set, SIGNALS[i]);
        sigaction(SIGNALS[i], &action, &saved->actions[i]);
    }
    sigprocmask(SIG_BLOCK, &set, &saved->mask);
}

static void release_signals(const struct saved_signals *saved)
{
    for (size_t i = 0; i < COUNT(SIGNALS); i++)
        sigaction(SIGNALS[i], &saved->actions[i], NULL);
    sigprocmask(SIG_SETMASK, &saved->mask, NULL);
    if (caught)
        raise(caught);
}

static int open_terminal(void)
{
    int fd = open("/dev/tty", O_RDWR | O_CLOEXEC | O_NOCTTY);

    /* A process can be handed a terminal that does not control it. */
    if (fd < 0 && isatty(STDIN_FILENO))
        fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    if (fd >= FD_SETSIZE)
        fd_close(&fd);
    return fd;
}

bool prompt_available(void)
{
    OWNED(fd_close) int fd = open_terminal();

    return fd >= 0;
}

static bool read_key(int fd, const sigset_t *mask, uint8_t *key)
{
    fd_set readable;

    while (!caught) {
        FD_ZERO(&readable);
        FD_SET(fd, &readable);
        if (pselect(fd + 1, &readable, NULL, NULL, NULL, mask) > 0)
            return read(fd, key, 1) == 1;
        if (errno != EINTR)
            break;
    }
    return false;
}

/* The line is edited here, since the terminal's own editor silently cuts a long one. */
static bool read_line(int fd, const struct termios *keys, const sigset_t *mask, struct buf *line)
{
    uint8_t key;

    while (read_key(fd, mask, &key)) {
        if (key == '\n' || key == '\r' || key == keys->c_cc[VEOF])
            return true;
        if (key == keys->c_cc[VKILL]) {
            buf_clear(line);
        } else if (key == keys->c_cc[VERASE] || key == '\b') {
            while (line->len > 0 && (line->ptr[--line->len] & 0xc0) == 0x80)
                continue; /* back to the start of a UTF-8 character */
        } else {
            buf_add_byte(line, key);
        }
    }
    return false;
}

static bool ask(int fd, const char *prompt, struct buf *line)
{
    struct saved_signals signals;
    struct termios normal;

    if (tcgetattr(fd, &normal) != 0)
        return false;
    struct termios quiet = normal;
    quiet.c_lflag &= ~(tcflag_t)(ECHO | ECHONL | ICANON);
    quiet.c_cc[VMIN] = 1;
    quiet.c_cc[VTIME] = 0;

    catch_signals(&signals);
    bool answered = tcsetattr(fd, TCSADRAIN, &quiet) == 0 && fd_write_all(fd, slice_of(prompt)) &&
                    read_line(fd, &normal, &signals.mask, line);
    /* Flushing keeps the rest of a pasted secret from reaching the shell. */
    bool restored = tcsetattr(fd, TCSAFLUSH, &normal) == 0 && fd_write_all(fd, S("\n"));
    release_signals(&signals);
    return answered && restored;
}

bool prompt_secret(const char *prompt, struct buf *out, struct err *err)
{
    OWNED(fd_close) int fd = open_terminal();
    OWNED(buf_free) struct buf line = BUF(out->limit);

    if (fd < 0)
        return fail(err, &ERR_INVALID, "there is no terminal to ask on");
    while (!ask(fd, prompt, &line)) {
        if (caught != SIGTSTP)
            return fail(err, &ERR_INVALID, "the prompt was interrupted");
        caught = 0;
        buf_clear(&line);
    }
    buf_add(out, buf_slice(&line));
    if (!buf_ok(&line) || !buf_ok(out))
        return fail_buf(err, buf_ok(&line) ? out : &line, &ERR_TOO_LARGE,
                        "the answer is longer than %zu bytes", out->limit);
    return true;
}

bool prompt_new_secret(const char *prompt, struct buf *out, struct err *err)
{
    OWNED(buf_free) struct buf again = BUF(out->limit);
    size_t start = out->len;

    if (!prompt_secret(prompt, out, err) || !prompt_secret("Type it again: ", &again, err))
        return false;
    if (!slice_equal(slice_skip(buf_slice(out), start), buf_slice(&again)))
        return fail(err, &ERR_INVALID, "the two answers differ");
    return true;
}
