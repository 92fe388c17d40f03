#include "clients/browser.h"

#include <stdlib.h>
#include <unistd.h>

#include "clients/output.h"
#include "common/file.h"
#include "common/spawn.h"

static char *find_program(void)
{
    char *program = getenv("BROWSER");

    if (!program && isatty(STDOUT_FILENO) && (getenv("DISPLAY") || getenv("WAYLAND_DISPLAY")))
        return "xdg-open";
    return program && program[0] ? program : NULL;
}

bool browser_available(void)
{
    return find_program() != NULL;
}

static void launch(const char *target)
{
    char *program = find_program();
    const struct spawn browser = { .argv = (char *[]){ program, (char *)target, NULL },
                                   .env = environ,
                                   .folder = "/",
                                   .input = -1,
                                   .output = -1,
                                   .quiet = true,
                                   .own_group = true };
    struct err err;
    pid_t pid;

    if (program && !spawn_start(&browser, &pid, &err))
        print_warning("%s", err.message);
}

static bool is_web_address(struct slice url)
{
    return slice_starts(url, S("http://")) || slice_starts(url, S("https://"));
}

void browser_open(const char *url)
{
    if (is_web_address(slice_of(url)))
        launch(url);
}

static void add_attribute_text(struct buf *out, struct slice text)
{
    for (size_t i = 0; i < text.len; i++) {
        if (ascii_in(text.ptr[i], "&<>\"'"))
            buf_printf(out, "&#%u;", text.ptr[i]);
        else
            buf_add(out, slice_make(&text.ptr[i], 1));
    }
}

bool browser_open_privately(const char *url, const char *page_path, struct err *err)
{
    OWNED(buf_free) struct buf page = BUF(16 * KIB);

    if (!is_web_address(slice_of(url)))
        return fail(err, &ERR_INVALID, "the link is not a web address");
    buf_add(&page, S("<!doctype html>\n<meta charset=\"utf-8\">\n<title>Locum</title>\n"
                     "<meta http-equiv=\"refresh\" content=\"0; url="));
    add_attribute_text(&page, slice_of(url));
    buf_add(&page, S("\">\n"));
    if (!buf_ok(&page))
        return fail(err, &ERR_TOO_LARGE, "the link is too long");
    if (!file_write(page_path, buf_slice(&page), 0600, err))
        return false;
    launch(page_path);
    return true;
}
