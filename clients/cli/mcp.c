/* locum mcp */
#include <curl/curl.h>
#include <stdio.h>

#include "clients/cli/commands.h"
#include "clients/mcp/proxy.h"
#include "clients/mcp/server.h"
#include "clients/output.h"

/* Keeps as much as the buffer takes. False at the end of the input. */
static bool read_line(struct buf *line)
{
    int byte;

    buf_clear(line);
    while ((byte = getchar()) != EOF && byte != '\n') {
        if (line->len < line->limit)
            buf_add_byte(line, (uint8_t)byte);
    }
    return byte != EOF || line->len > 0;
}

static bool handle_mcp(struct call *call, struct err *err)
{
    OWNED(buf_free) struct buf line = BUF(MCP_MESSAGE_MAX_LEN + 1);
    const struct mcp_backend backend = { .call = proxy_call };

    (void)call;
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return fail(err, &ERR_INTERNAL, "cannot initialise libcurl");
    while (read_line(&line)) {
        OWNED(json_release) json_t *reply = NULL;

        if (!buf_ok(&line))
            return fail_memory(err);
        if (!mcp_answer(buf_slice(&line), &backend, &reply, err))
            return false;
        if (reply)
            print_json(reply);
        if (!output_flush(err))
            return false;
    }
    return !ferror(stdin) || fail_errno(err, "cannot read standard input");
}

/* clang-format off */
const struct command mcp_commands[] = {
    {
        .name = "mcp",
        .summary = "Give an agent tools to see its access, ask for more and delegate",
        .details =
            "An MCP server on standard input and output, for the agent to start under 'locum run'.\n"
            "It calls the proxy at $LOCUM_AGENT_URL with $LOCUM_TOKEN, and never the broker.\n",
        .example = "locum mcp",
        .handle = handle_mcp,
    },
    { 0 },
};
/* clang-format on */
